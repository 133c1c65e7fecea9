"""Schemes, estimators and limit theory for kinetic particles."""
