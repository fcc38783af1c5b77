"""Estimators whose formulas have bars: fixed effects, instruments, and one fit a group."""
