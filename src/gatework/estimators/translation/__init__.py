"""Turning one sequence into another of a different length."""
