"""The time to import lmpy and the extra memory of a fit: python -m benchmarks.footprint."""

import statistics
import subprocess
import sys
import tracemalloc

from benchmarks.frames import additive, grouped, numeric
from lmpy import lm

IMPORTS = """
import time, pandas, scipy.linalg
start = time.perf_counter()
import lmpy
print(time.perf_counter() - start)
"""


def import_seconds() -> float:
    """The median time that lmpy adds to importing pandas and scipy.linalg, in fresh processes."""
    runs = [subprocess.check_output([sys.executable, "-c", IMPORTS]) for _ in range(7)]
    return statistics.median(map(float, runs))


def main() -> None:
    """Print a Markdown table. Memory is the peak that tracemalloc sees, which includes NumPy's."""
    print("| work | measured | goal |\n|---|--:|---|")
    print(f"| `import lmpy`, after pandas and scipy.linalg | {import_seconds():.2f} s | 0.2 s |")
    slopes = "y ~ x1*C(g) + I(x2^2)"
    for name, formula, make in (
        ("1e7 x 20", additive(20), lambda: numeric(10**7, 20)),
        (f"`{slopes}`, 1e6 rows", slopes, lambda: grouped(10**6, 51).drop(columns="w")),
        (f"`{slopes}`, 1e7 rows", slopes, lambda: grouped(10**7, 51).drop(columns="w")),
    ):
        data = make()
        tracemalloc.start()
        lm(formula, data).summary()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        used = data.memory_usage().sum()
        print(
            f"| extra memory, {name} | {peak / 1e6:,.0f} MB | the columns' {used / 1e6:,.0f} MB |"
        )


if __name__ == "__main__":
    main()
