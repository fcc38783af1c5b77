"""From terms and data to a design matrix, and from new data to the same columns."""
