import pytest

from lmpy.design import least_squares, matrix
from lmpy.linalg import crossproducts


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
