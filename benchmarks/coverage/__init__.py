"""How often the default intervals hold the truth, beside R's defaults, by simulation."""
