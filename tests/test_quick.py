"""The shortcuts through pandas give what its public routes give."""

import numpy as np
import pandas as pd
import pytest

from lmpy import quick


@pytest.mark.parametrize("shape", [(3, 2), (0, 2), (3, 0)])
def test_frames(shape):
    values = np.arange(float(np.prod(shape))).reshape(shape)
    rows, columns = list("abc")[: shape[0]], list("xy")[: shape[1]]
    index = quick.label_index(rows)
    frame = quick.float_frame(values, index, quick.label_index(columns))
    want = pd.DataFrame(values, pd.Index(rows, dtype=object), pd.Index(columns, dtype=object))
    pd.testing.assert_frame_equal(frame, want)
    pd.testing.assert_frame_equal(frame.assign(z=1.0).T, want.assign(z=1.0).T)
    assert np.asarray(frame).shape == shape
    frame.index.name = "mine"
    assert index.name is None


@pytest.mark.parametrize("dtype", [float, bool])
def test_series(dtype):
    values, index = np.arange(3).astype(dtype), pd.Index([7, 7, 3])
    series = quick.labelled(values, index, name="v")
    pd.testing.assert_series_equal(series, pd.Series(values, index, name="v"))
    pd.testing.assert_frame_equal((series * 2).to_frame(), pd.DataFrame({"v": values * 2}, index))


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1], [("a", 1), ("a", 2)], [0.5, "b"]])
def test_columns(labels):
    frame = pd.DataFrame({labels[0]: [1.0, 2.0], labels[1]: pd.Categorical(["u", "v"])})
    assert quick.index_items(frame.columns) == labels
    assert quick.column_array(frame, 0).tolist() == [1.0, 2.0]
    assert quick.column_array(frame, 1).codes.tolist() == [0, 1]
