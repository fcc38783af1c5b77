"""Influence measures, checks of the assumptions, smoothers and Box-Cox."""
