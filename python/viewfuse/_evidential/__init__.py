"""The vocabulary of evidence, which the operators and the estimators share. It needs no torch."""
