"""Readers of data that memory cannot hold."""
