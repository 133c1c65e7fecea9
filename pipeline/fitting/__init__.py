"""Observed tracks: fit them, find out how far to trust the fit, and simulate their like."""
