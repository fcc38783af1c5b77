"""Fixed effects, and what all the estimators whose formulas have bars share."""
