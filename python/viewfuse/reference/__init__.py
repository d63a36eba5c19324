"""The formulas, written plainly: the oracle for the compiled paths. Not public API."""
