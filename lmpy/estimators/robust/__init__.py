"""Estimators that outliers in the response cannot pull far: rlm and lad."""
