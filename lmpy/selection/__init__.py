"""Choosing among models: criteria, stepwise and best-subset search, and cross-validation."""
