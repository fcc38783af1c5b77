"""aov() and manova(): least squares, presented as the analysis of an experiment."""
