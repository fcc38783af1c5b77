"""R's formula language: its syntax, and the expansion of a formula into terms."""
