"""The best subsets of a design's columns, for each size."""
