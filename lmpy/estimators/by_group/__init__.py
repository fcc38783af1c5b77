"""One linear model for each group of the rows."""
