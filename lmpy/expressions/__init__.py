"""The interpreter for R's expressions, and its functions."""
