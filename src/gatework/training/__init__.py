"""Optimisers, batching, the trainer and its diagnostics."""
