"""Measurements of gatework beside its peers."""
