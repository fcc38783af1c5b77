"""A model's error on rows that it was not fitted to."""
