"""What the estimators do with text."""
