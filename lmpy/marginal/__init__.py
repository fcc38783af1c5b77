"""Marginal means and trends, their contrasts, and adjustments for multiplicity."""
