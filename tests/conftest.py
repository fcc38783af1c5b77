import pytest

from lmpy.design import least_squares, matrix
from lmpy.linalg import crossproducts, level_system


@pytest.fixture(params=["householder", "cross-products", "refined"])
def solver(request, monkeypatch):
    """Send even tiny data down each of the engine's paths."""
    if request.param == "householder":
        monkeypatch.setattr(least_squares, "MAX_DENSE_CELLS", 10**8)
    else:
        monkeypatch.setattr(least_squares, "MAX_DENSE_CELLS", 0)
        monkeypatch.setattr(matrix, "MAX_CHUNK_ROWS", 100)
    if request.param == "cross-products":
        monkeypatch.setattr(matrix, "NARROW", 0)
    if request.param == "refined":
        monkeypatch.setattr(crossproducts, "MAX_AMPLIFICATION", 4.0)
    return request.param


LEVEL_SOLVERS = {
    "dense": {},
    "iterated": {"MAX_DENSE": 0, "_MAX_BORDER": 0, "_NARROW_BAND_FLOPS": -1},
    "factored": {"MAX_DENSE": 0, "_MAX_BORDER": 0, "_TRIAL_STEPS": 0},
    "bordered": {"MAX_DENSE": 5, "_MAX_BORDER": 5},
}


@pytest.fixture(params=LEVEL_SOLVERS)
def level_solver(request, monkeypatch):
    """Send small panels down each of the absorbing solver's paths."""
    for name, value in LEVEL_SOLVERS[request.param].items():
        monkeypatch.setattr(level_system, name, value)
    return request.param
