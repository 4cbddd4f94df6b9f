"""Networks to and from other frameworks and formats."""
