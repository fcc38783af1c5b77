"""The checks that `diagnose` makes, each calibrated to the design."""
