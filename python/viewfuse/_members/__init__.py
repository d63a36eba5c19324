"""What gives evidence: networks, a linear model, boosted trees, and a user's estimators."""
