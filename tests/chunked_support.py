"""Data that is hard to fit in chunks, and the comparison with lm."""

import itertools

import numpy as np
import pandas as pd


def awkward(n=240, seed=0):
    """Sorted on x, with missing values, zero weights, and a baseline level that comes last."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": np.sort(rng.gamma(3, size=n)),
            "z": rng.normal(size=n),
            "k": np.append(rng.choice([2, 10, 30], n - 4), [1] * 4),
            "g": [*rng.choice(["b", "C", "d"], n - 5), *"aaaaa"],
            "h": rng.choice(["u", "v"], n),
            "w": rng.choice([0, 0.5, 1, 3], n, p=[0.1, 0.3, 0.3, 0.3]),
            "firm": rng.integers(12, size=n),
        }
    )
    frame.insert(0, "y", 5 + frame.x + (frame.g == "b") * frame.z + rng.normal(size=n))
    frame.loc[[3, n // 2], "y"] = np.nan
    frame.loc[[7, n // 3], "g"] = None
    return frame


def in_chunks(frame, *cuts):
    """A source that counts how often it is read. By default it has an empty and a one-row chunk."""
    n = len(frame)
    edges = [0, *(cuts or (0, n // 4, n // 4 + 1, n // 2, n // 2, n - 9)), n]

    def source():
        source.passes += 1
        return (frame.iloc[a:b] for a, b in itertools.pairwise(edges))

    source.passes = 0
    return source


def assert_close(got, want, rtol=1e-9):
    """The same labels, and the same numbers but for noise on the scale of the largest."""
    for axis in ("index", "columns"):
        if isinstance(getattr(want, axis, None), pd.Index):
            assert list(getattr(got, axis)) == list(getattr(want, axis))
    got, want = np.asarray(got, dtype=float), np.asarray(want, dtype=float)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=1e-3 * rtol * scale)


def assert_same_fit(chunked, whole):
    """The same coefficients, covariance and counts."""
    assert_close(chunked.coefficients, whole.coefficients)
    assert_close(chunked.vcov(), whole.vcov())
    assert_close(chunked.factorization.rss, whole.factorization.rss)
    assert_close(chunked.counts.sum_log_weights, whole.counts.sum_log_weights)
    assert chunked.df_residual == whole.df_residual
    assert chunked.counts.n_dropped == whole.counts.n_dropped
