"""Least-squares factorizations that decide rank in the order of the columns."""
