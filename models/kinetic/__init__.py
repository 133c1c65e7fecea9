"""Kinetic interacting particles: dx = v dt, dv = b dt + a dB."""
