"""Estimators that size, train and stop a network from the data."""
