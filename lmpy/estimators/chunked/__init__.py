"""Least squares on data that is read a chunk at a time."""
