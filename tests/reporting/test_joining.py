"""How other kinds of result join tidy and glance, and tidy's options for a model."""

import numpy as np
import pandas as pd
import pytest
from support import dataset

from lmpy import LmpyError, glance, lm, tidy
from lmpy.printing.table import result_table
from lmpy.protocol import OwnMethods

CARS = dataset("mtcars")
M = lm("mpg ~ wt", CARS)


def test_a_result_joins_by_its_method():
    class Own:
        def _tidy(self, level):
            return pd.DataFrame({"level": [level]})

    assert tidy(Own(), conf_int=True, conf_level=0.9)["level"].item() == 0.9


def test_a_result_may_declare_its_own_version():
    class Own(OwnMethods):
        def tidy(self, vcov=None):
            return pd.DataFrame({"vcov": [vcov]})

        def glance(self):
            return result_table({"n": [3]})

    assert tidy(Own(), vcov="HC1")["vcov"].item() == "HC1"
    assert glance(Own()).to_markdown().split()[-2] == "3"


def test_standardizing_is_said_and_needs_a_model():
    assert "standardized" in str(tidy(M, standardize=True))
    with pytest.raises(LmpyError, match="standardize= needs a fitted model"):
        tidy(M.summary(), standardize=True)
    with pytest.raises(LmpyError, match="must be a name"):
        tidy(M, standardize=True, vcov=np.eye(2))
