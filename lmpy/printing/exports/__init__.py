"""A printout in the formats of documents: one module a format, each given a `Report`."""
