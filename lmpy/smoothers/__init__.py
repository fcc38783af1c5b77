"""Curves through scatterplots."""
