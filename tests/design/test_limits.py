"""Input past a stated limit is refused at once."""

import numpy as np
import pandas as pd
import pytest
from small_frame import FIT_A, d
from support import assert_digits

from lmpy import LmpyError, lm

pytestmark = pytest.mark.usefixtures("solver")


class TestLimits:
    @pytest.mark.parametrize(
        ("formula", "message"),
        [
            ("y ~ id", "id needs 29,999 columns; the limit is 20,000"),
            ("y ~ factor(x0)", r"factor\(x0\) needs 29,999 columns"),
            ("y ~ .^5", r"\.\^5 expands to at least [\d,]+ terms; the limit is 20,000"),
            ("y ~ x0" + " + x0" * 20_000, "100,006 characters; the limit is 100,000"),
            ("y ~ " + "I(" * 101 + "x0" + ")" * 101, "levels deep; the limit is 100"),
        ],
        ids=["text", "factor", "power", "length", "depth"],
    )
    def test_refused_before_any_large_allocation(self, formula, message):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 30))).add_prefix("x")
        with pytest.raises(LmpyError, match=message):
            lm(formula, frame.assign(y=1.0, id=[f"r{i}" for i in range(30_000)]))

    def test_nesting_within_the_limit(self):
        assert_digits(lm("y ~ " + "I(" * 99 + "x" + ")" * 99, d).coefficients, *FIT_A)

    def test_users_text_stays_text_in_html(self):
        frame = d.rename(columns={"x": "<script>&$"}).assign(g=d.g + "<b>").set_axis(d.g + "<i>")
        model = lm("y ~ `<script>&$` + g", frame)
        for result in (model, model.summary(), model.anova()):
            html = result._repr_html_()
            assert "&lt;script&gt;&amp;" in html
            assert not any(tag in html for tag in ("<script>", "<b>", "<i>"))
