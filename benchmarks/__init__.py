"""Timings of lmpy beside its peers."""
