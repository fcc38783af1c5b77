"""Generalized least squares: linear models whose errors are correlated."""
