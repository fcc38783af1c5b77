"""Covariances of the coefficients, each with its degrees of freedom."""
