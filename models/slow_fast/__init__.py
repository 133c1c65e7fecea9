"""Slow-fast systems with small noise: a slow x, driven by a fast and ergodic y."""
