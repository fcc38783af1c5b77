"""Saving a model as versioned JSON, and reading it back without running any code."""
