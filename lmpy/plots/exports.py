"""Names that this package adds to the top level."""

__all__: list[str] = []
