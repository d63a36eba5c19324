"""Encoded views as the trusted estimators learn from them: rows, scaling and panels."""
