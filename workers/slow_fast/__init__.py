"""Simulation, estimators and limit theory of slow-fast systems."""
