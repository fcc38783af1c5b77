"""Summaries, intervals, predictions and tests of a fitted model."""
