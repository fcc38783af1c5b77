"""Weighted least squares with weights that are estimated from the residuals."""
