"""Designed experiments: error strata, tests of several responses, and effect sizes."""
