"""The attributes that maketables reads. The package itself is no dependency."""

import pickle

import numpy as np
import pytest
from support import dataset

import lmpy
from lmpy import LmpyError, LmpyWarning, feols, ivreg, lm

CARS = dataset("mtcars")
FITS = {
    "lm": lambda: lm("mpg ~ wt + factor(cyl)", CARS, vcov="HC3"),
    "feols": lambda: feols("mpg ~ wt | am + gear", CARS, cluster="carb"),
    "ivreg": lambda: ivreg("mpg ~ wt | disp", CARS),
    "gls": lambda: lmpy.gls("mpg ~ wt", CARS, correlation="ar1"),
}


@pytest.mark.parametrize("name", FITS)
def test_the_coefficients_are_those_of_tidy(name):
    m = FITS[name]()
    table, tidied = m.__maketables_coef_table__, m.tidy(conf_int=True)
    assert list(table.columns) == ["b", "se", "t", "p", "ci95l", "ci95u"]
    assert list(table.index) == list(tidied["term"].replace("(Intercept)", "Intercept"))
    np.testing.assert_allclose(table, tidied.loc[:, "estimate":"conf_high"])
    assert m.__maketables_depvar__ == "mpg" and m.__maketables_stat__("N") == 32
    assert pickle.loads(pickle.dumps(m)).__maketables_coef_table__.equals(table)


def test_the_measures_are_those_of_glance():
    m = FITS["lm"]()
    found = [m.__maketables_stat__(key) for key in ("r2", "fvalue", "ll", "rmse", "aic")]
    assert found == list(m.glance().loc[0, ["r_squared", "statistic", "log_lik", "sigma", "aic"]])
    assert m.__maketables_stat__("pseudo_r2") is None and m.__maketables_fixef_string__ is None
    assert m.__maketables_vcov_info__ == {"vcov_type": "HC3", "clustervar": None}
    two_stage = FITS["ivreg"]()
    assert two_stage.__maketables_stat__("fstat_1st") == two_stage.glance()["first_stage_f"][0]


def test_absorbed_factors_and_clusters():
    m = FITS["feols"]()
    assert m.__maketables_fixef_string__ == "am+gear"
    assert [m.__maketables_stat__(key) for key in ("se_type", "n_clusters")] == ["CR2 by carb", 6]


def test_a_caution_is_a_warning_and_a_fit_without_errors_is_refused():
    chosen = lmpy.step(lm("mpg ~ wt + hp + drat + qsec", CARS))
    with pytest.warns(LmpyWarning, match="maketables will not show.*search"):
        assert hasattr(chosen, "__maketables_coef_table__")
    with pytest.raises(LmpyError, match="no standard errors"):
        hasattr(lmpy.ridge("mpg ~ wt + hp", CARS), "__maketables_coef_table__")
