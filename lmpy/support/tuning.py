"""The tolerances and the sizes of work that several modules share.

A size decides only how much is held at once. It never changes a result.
"""

LEVERAGE_NOISE = 1e-10
"""A leverage from a factorization that is this close to 1 is exactly 1."""
ROUGH_LEVERAGE_NOISE = 1e-7
"""A leverage from sums of squares, which lose half their digits, is 1 if it is this close."""
NEGLIGIBLE = 1e-9
"""A column that has a smaller share in a linear dependence is there only by rounding."""

CACHED_ROWS = 32_768
"""The rows of a few columns that stay in the processor's cache between operations."""
CACHED_CELLS = 200_000
"""The cells of an array that stays in the cache."""
CHUNK_CELLS = 500_000
"""The cells of a chunk that is large enough for BLAS to run at full speed."""
LARGE_CELLS = 4_000_000
"""The cells of the largest temporary array, where fewer pieces mean fewer passes over the rows."""
