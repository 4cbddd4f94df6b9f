"""What the estimators do with numeric series."""
