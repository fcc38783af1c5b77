"""One module for each topic, with a `TITLE` and a list of `DESIGNS`."""
