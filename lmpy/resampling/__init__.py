"""Simulation from a fitted model, and the bootstrap."""
