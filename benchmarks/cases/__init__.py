"""Each module lists its jobs in CASES."""
