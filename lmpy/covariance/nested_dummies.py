"""Setting aside the dummies of factors that are nested in the clusters.

Such dummies fit each cluster's residuals exactly, so no cluster's summed scores have any part
along them. The covariance lies in the other directions, which are often a handful among
thousands, and all the work can be done there.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lmpy.covariance.scores import Scores
from lmpy.design.matrix import Chunk, CodedBlock, DesignMatrix, Product
from lmpy.linalg.factorization import Basis
from lmpy.support.arrays import Array

# Setting aside the dummies of fewer levels, or of a small share of the columns, saves nothing.
MIN_LEVELS = 16


class BesideNested(NamedTuple):
    """Orthonormal directions among the effects that leave out the nested dummies.

    `levels` is each row's level of the nested factor, if there is just one and it has no slopes.
    """

    span: Array
    levels: Array | None


class _Nested(NamedTuple):
    columns: Array
    levels: Array
    is_plain: bool


def within_nested(scores: Scores, codes: Array, one_factor: bool) -> BesideNested | None:
    """The directions beside the dummies that are nested in clusters, or None if those are few.

    `one_factor` sets aside only the largest factor.
    """
    solved = scores.model.factorization
    nested = list(_nested_columns(scores.design, solved, codes))
    if one_factor:
        nested = sorted((one for one in nested if one.is_plain), key=lambda x: len(x.columns))[-1:]
    if not nested:
        return None
    aside = np.zeros(scores.design.p, dtype=bool)
    for one in nested:
        aside[one.columns] = True
    # The rows of r's inverse for the other columns are at right angles to those set aside.
    span = np.linalg.qr(solved.inverse[~aside[solved.kept]].T)[0]
    if span.size and (aliased := aside & solved.aliased).any():
        columns = solved.raw_r[:, aliased]
        cosines = span.T @ columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        directions, sizes, _ = linalg.svd(cosines)
        span = span @ directions[:, np.count_nonzero(sizes > 1e-7) :]
    return BesideNested(span, nested[0].levels if len(nested) == 1 and nested[0].is_plain else None)


def _nested_columns(design: DesignMatrix, solved: Basis, codes: Array) -> Iterator[_Nested]:
    """Sets of columns that span a column for each level of a nested factor."""
    for block in design.coded:
        if block.coding.size < max(MIN_LEVELS, solved.rank // 8):
            continue
        levels = Chunk(design, slice(0, design.n)).cells(block.factors)
        cluster_of = np.zeros(block.coding.size, dtype=codes.dtype)
        cluster_of[levels] = codes
        if (cluster_of[levels] == codes).all():
            for product, columns in zip(block.products, block.columns):
                if (margin := _margin(design, solved, block, product, columns)) is not None:
                    yield _Nested(np.append(margin, columns).astype(np.intp), levels, not product)


def _margin(
    design: DesignMatrix, solved: Basis, block: CodedBlock, product: Product, columns: Array
) -> list[int] | None:
    """The column that completes contrasts to a full set of dummies; None if there is none."""
    coding = block.coding
    if coding.marked is None and solved.aliased[columns].any():
        return None  # a user's contrasts may be singular
    if coding.width == coding.size:
        return []
    same = [j for j, own in design.numeric if list(map(id, own)) == list(map(id, product))]
    return same[:1] if same and coding.width == coding.size - 1 else None
