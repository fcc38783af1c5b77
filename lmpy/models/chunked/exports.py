"""Names that this package adds to the top level."""

from lmpy.models.chunked.fitting import lm_chunked
from lmpy.models.chunked.influential import most_influential

__all__ = ["lm_chunked", "most_influential"]
