"""Estimators that trade bias for variance along a path: ridge, lasso and pcr."""
