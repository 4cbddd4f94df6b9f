"""Dated forecasts with intervals."""
