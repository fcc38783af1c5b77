"""Small inputs that break this kind of software, each with its right result."""

import copy
import dataclasses

import numpy as np
import pandas as pd
import pytest
from support import assert_digits, base_frame

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, lm

pytestmark = pytest.mark.usefixtures("solver")

NAN = np.nan
FIT_A, FIT_B = (1.867857, 1.157143), (2.264130, 1.107609)
AT_2_AND_10 = (4.182143, 13.439286)
d = base_frame()


def without(column, *rows, frame=d):
    return frame.assign(**{column: frame[column].mask(frame.index.isin(rows))})


def errors(model):
    return model.summary().coefficients["Std. Error"]


class TestPrediction:
    @pytest.mark.parametrize(
        ("term", "x", "want"),
        [
            ("scale(x)", [2, 10], AT_2_AND_10),
            ("I(x - mean(x))", [2, 10], AT_2_AND_10),
            ("I(scale(x))", [2, 10], AT_2_AND_10),
            ("I((x - min(x))/diff(range(x)))", [2, 10], AT_2_AND_10),
            ("I(x - x[1])", [2, 10], AT_2_AND_10),
            ("poly(x, 2)", [2, 10], (4.241667, 14.927381)),
            ("scale(x) + I(scale(x)^2)", [2, 10], (4.241667, 14.927381)),
            ("I(x > median(x))", [6, 8], (9.15, 9.15)),
            ("factor(round(x/3))", [7], (8,)),
            ("ns(x, df=2)", [2, 10], (4.260044, 14.337490)),
        ],
    )
    def test_what_was_learned_is_frozen(self, term, x, want):
        assert_digits(lm(f"y ~ {term}", d).predict({"x": x}), *want)

    def test_codes_of_a_factor_are_frozen(self):
        assert_digits(lm("y ~ as.numeric(factor(g))", d).predict({"g": ["c"]}), 7.438462)

    def test_bs_warns_of_extrapolation(self):
        model = lm("y ~ bs(x, df=4)", d)
        with pytest.warns(LmpyWarning, match="extrapolated"):
            assert_digits(model.predict({"x": [2, 10]}), 3.971446, 30.530477)

    @pytest.mark.parametrize("term", ["rank(x)", "cumsum(x)", "seq(1, 8)", "I(x * 1:8)", "own(x)"])
    def test_what_cannot_be_frozen_is_refused(self, term):
        model = lm(f"y ~ {term}", d, env={"own": lambda x: x - x.mean()})
        with pytest.raises(LmpyError, match="depends on the other rows"):
            model.predict(d)

    def test_new_level(self):
        with pytest.raises(LmpyError, match='g has the new level "q"'):
            lm("y ~ x + g", d).predict({"x": [1], "g": ["q"]})

    def test_levels_match_by_label(self):
        new = pd.DataFrame({"x": 1, "g": pd.Categorical(["c", "a"], ["c", "a"])})
        assert_digits(lm("y ~ x + g", d).predict(new), 2.807407, 2.944444)

    def test_rows_keep_their_order_and_labels(self):
        new, model = pd.DataFrame({"x": [2, NAN, 10]}, index=[7, 7, 3]), lm("y ~ x", d)
        assert_digits(model.predict(new), 4.182143, NAN, 13.439286)
        bands = model.predict(new, interval="confidence")
        assert list(bands.index) == list(model.predict(new).index) == [7, 7, 3]
        assert_digits(bands.iloc[0], 4.182143, 2.448654, 5.915632)

    def test_the_callers_variable_never_stands_in_for_a_column(self):
        x = [1.0]
        with pytest.raises(LmpyError, match="no column x. Did you mean 'X'"):
            lm("y ~ x", d).predict({"X": x})

    def test_wrong_type_and_no_rows(self):
        model = lm("y ~ x + g", d)
        with pytest.raises(LmpyError, match="x was numeric in the fit, but is text"):
            model.predict({"x": ["2"], "g": ["a"]})
        assert model.predict(d.head(0)).shape == (0,)
        assert model.predict(d.head(0), interval="prediction").shape == (0, 3)

    def test_unknown_keyword(self):
        with pytest.raises(TypeError):
            lm("y ~ x", d).predict(data=d)


class TestRankDeficiency:
    def test_the_later_column_goes(self):
        model = lm("y ~ x + x2 + z", d.assign(x2=2 * d.x))
        assert_digits(model.coefficients, 0.8369758, 1.0146633, NAN, 0.3520083)
        assert "before them: x2." in str(model.summary())
        assert model.confint().loc["x2"].isna().all()
        assert model.vcov().loc["x2"].isna().all()
        assert list(model.anova().index) == ["x", "z", "Residuals"]
        assert model.anova().loc["z", ["Sum Sq", "F value"]].round(3).tolist() == [9.989, 49.533]
        assert_digits(model.predict({"x": 3, "z": 1, "x2": 6}), 4.232974)
        with pytest.warns(LmpyWarning, match="rank-deficient"):
            assert_digits(model.predict({"x": 3, "z": 1, "x2": 0}), NAN)

    def test_empty_cell(self):
        model = lm("y ~ g*h", d.head(7))
        assert_digits(model.coefficients, 3.10, 2.55, 6.30, 4.90, NAN, -10.10)
        row = model.anova().loc["g:h"]
        assert (row["Df"], round(row["F value"], 4), round(row["Pr(>F)"], 5)) == (
            1,
            39.7894,
            0.02422,
        )
        with pytest.warns(LmpyWarning, match="rank-deficient"):
            assert_digits(model.predict({"g": ["b", "a"], "h": "v"}), NAN, 8.0)

    def test_unused_levels_are_dropped(self):
        frame = d.assign(g=pd.Categorical(d.g, ["none", "a", "b", "c"]))
        assert_digits(
            lm("y ~ g + x", frame).coefficients, 1.8037037, 0.4592593, -0.137037, 1.1407407
        )
        assert_digits(lm("y ~ g", without("y", 1, 4, 7)).coefficients, 7.966667, -1.166667)

    def test_all_cells_beside_an_intercept(self):
        assert_digits(lm("y ~ g:h", d).coefficients, 4.2, -1.1, 1.45, 5.2, 3.8, 8.4, NAN)

    def test_no_residual_degrees_of_freedom(self):
        s = lm("y ~ x", d.head(2)).summary()
        assert_digits(s.coefficients.iloc[:, :2], 1.4, NAN, 1.7, NAN)
        assert_digits([s.sigma, s.adj_r_squared], NAN, NAN)
        wide = lm("y ~ x + z + w", d.head(3))
        assert_digits(wide.coefficients, 2.0272727, 0.6545455, 0.2090909, NAN)
        assert wide.anova()["F value"].isna().all()

    def test_singular_fits_can_be_refused(self):
        with pytest.raises(LmpyError, match=r"singular: I\(2 \* x\)"):
            lm("y ~ x + I(2*x)", d, singular_ok=False)


class TestConditioning:
    def test_units_never_decide_rank(self):
        model = lm("y ~ t + z", d.assign(t=d.x * 1e16))
        assert_digits(model.coefficients, 0.8369758, 1.014663e-16, 0.3520083)

    def test_timestamps(self):
        model = lm("y ~ t", d.assign(t=1.7e9 + d.x))
        assert_digits([model.coefficients["t"], errors(model)["t"]], 1.157143, 0.2089074)
        np.testing.assert_allclose(model.residuals, lm("y ~ x", d).residuals, atol=1e-13)

    @pytest.mark.parametrize("other", ["h", "z"])
    def test_timestamps_in_an_interaction(self, other):
        far, near = (lm(f"y ~ t * {other}", d.assign(t=start + d.x)) for start in (1.7e9, 0))
        assert_digits(
            far.summary().coefficients.iloc[3, :2], *near.summary().coefficients.iloc[3, :2]
        )

    @pytest.mark.parametrize("terms", ["t + I(t^2) + I(t^3)", "poly(t, 3, raw = TRUE)"])
    def test_cubic_in_years(self, terms):
        model = lm(f"y ~ {terms}", d.assign(t=2015 + d.x))
        assert_digits([lmpy.deviance(model), model.coefficients.iloc[3]], 9.202468, 0.04494949)

    def test_a_constant_with_rounding_noise_is_constant(self):
        assert_digits(lm("y ~ x + k", d.assign(k=[0.3, 0.1 + 0.2] * 4)).coefficients, *FIT_A, NAN)

    @pytest.mark.parametrize("terms", ["a + b", "a + I(a^2) + b + I(b^2)"])
    def test_a_float32_copy_is_dropped_with_a_warning(self, terms):
        frame = d.assign(a=(d.x / 7).astype("float32"), b=(2.54 * d.x / 7).astype("float32"))
        with pytest.warns(LmpyWarning, match="b.* was dropped.*tol"):
            model = lm(f"y ~ {terms}", frame)
        assert model.coefficients.filter(like="b").isna().all()

    @pytest.mark.parametrize("scale", [1e-200, 1e200])
    def test_values_that_cannot_be_squared_are_refused(self, scale):
        with pytest.raises(LmpyError, match="t is .* Change its units"):
            lm("y ~ t", d.assign(t=d.x * scale))


class TestWeightsAndOffsets:
    def test_weighted_fit(self):
        model = lm("y ~ x", d, weights="w")
        s = model.summary()
        assert_digits(model.coefficients, 2.504605, 1.006579)
        assert_digits(
            [s.sigma, s.r_squared, round(lmpy.aic(model), 4)], 2.1351897, 0.7378798, 33.9741
        )
        with pytest.warns(LmpyWarning, match="weight 1"):
            bands = model.predict({"x": 10}, interval="prediction")
        assert_digits(bands[["lwr", "upr"]], 6.407451, 18.73334)
        bands = model.predict({"x": 10}, interval="prediction", weights=4)
        assert_digits(bands[["lwr", "upr"]], 8.385974, 16.75482)

    def test_zero_weights(self):
        model = lm("y ~ x", d, weights=d.w.mask(d.index.isin([2, 5]), 0))
        assert_digits(model.coefficients, 2.536667, 1.023636)
        assert (lmpy.nobs(model), model.df_residual, round(lmpy.aic(model), 4)) == (6, 4, 28.3724)
        assert_digits(
            [errors(model)["x"], *model.residuals[[2, 5]]], 0.335992, 0.2160606, -1.1548485
        )

    def test_missing_weights(self):
        model = lm("y ~ x", without("w", 5, frame=without("y", 2)), weights="w")
        assert_digits([*model.coefficients, lmpy.nobs(model)], 2.536667, 1.023636, 6)

    def test_a_series_is_matched_by_label(self):
        assert_digits(lm("y ~ x", d, weights=d.w[::-1]).coefficients, 2.504605, 1.006579)
        for labels in (range(8), [1, 1, 2, 3, 4, 5, 6, 7]):
            with pytest.raises(LmpyError, match="weights.*index"):
                lm("y ~ x", d, weights=d.w.set_axis(labels))

    @pytest.mark.parametrize("weights", ["w - 2", "w/(x - 1)", "0 * w", [1, 2, 3], "g", 2.0])
    def test_bad_weights(self, weights):
        with pytest.raises(LmpyError, match="weights"):
            lm("y ~ x", d, weights=weights)

    @pytest.mark.parametrize(("formula", "offset"), [("y ~ x + offset(z)", None), ("y ~ x", "z")])
    def test_offset(self, formula, offset):
        model = lm(formula, d, offset=offset)
        s = model.summary()
        assert_digits(model.coefficients, -1.060714, 0.752381)
        assert_digits([s.r_squared, s.fstatistic[0]], 0.4054786, 4.0921515)
        assert_digits(model.predict({"x": [2, 10], "z": [0, 1]}), 0.4440476, 7.4630952)

    def test_an_array_offset_is_never_reused(self):
        model = lm("y ~ x", d, offset=d.z.to_numpy())
        with pytest.raises(LmpyError, match="offset="):
            model.predict(d)
        assert_digits(model.predict({"x": [2, 10]}, offset=[0, 1]), 0.4440476, 7.4630952)

    def test_an_offset_cannot_be_subtracted(self):
        with pytest.raises(LmpyError, match="cannot be subtracted"):
            lm("y ~ x - offset(z)", d)


class TestRows:
    @pytest.mark.parametrize(
        "index", [d.index, [0, 0, 1, 1, 2, 2, 3, 3], pd.MultiIndex.from_arrays([d.g, d.h])]
    )
    def test_rows_are_dropped_by_position(self, index):
        frame = without("y", 3).set_axis(index)
        model = lm("y ~ x", frame)
        assert_digits(model.coefficients, *FIT_B)
        assert "(1 observation deleted due to missingness)" in str(model.summary())
        padded = lm("y ~ x", frame, na_action="exclude").residuals
        assert padded.index.equals(frame.index)
        assert list(np.flatnonzero(padded.isna())) == [2]

    def test_fail(self):
        with pytest.raises(LmpyError, match="y is missing in row 3"):
            lm("y ~ x", without("y", 3), na_action="fail")

    def test_transforms_see_all_rows(self):
        assert_digits(lm("y ~ scale(x)", without("x", 3)).coefficients, 7.485714, 2.839332)
        assert_digits(lm("y ~ scale(x)", d, subset="x > 2").coefficients, 6.816667, 3.184337)

    def test_a_removed_variable_that_costs_rows(self):
        with pytest.warns(LmpyWarning, match="z is not in the model"):
            model = lm("y ~ . - z", without("z", 1, 2, 3)[["y", "x", "z"]])
        assert_digits([*model.coefficients, lmpy.nobs(model)], 2.3, 1.1, 5)

    def test_undefined_values(self):
        with pytest.warns(LmpyWarning, match=r"log\(z - 1.5\)") as caught:
            assert lmpy.nobs(lm("y ~ log(z - 1.5)", d)) == 6
        assert caught[0].filename == __file__
        for formula in ("y ~ log(z - 1)", "log(z - 1) ~ x"):
            for frame in (d, d.reset_index()):
                with pytest.raises(LmpyError, match=r"log\(z - 1\) is infinite in rows 3, 7"):
                    lm(formula, frame)

    def test_nothing_to_fit(self):
        with pytest.raises(LmpyError, match="z is missing in every row"):
            lm("y ~ x + z", d.assign(z=NAN))
        with pytest.raises(LmpyError, match='h has only one level.*"u"'):
            lm("y ~ x + h", d[d.h == "u"])
        with pytest.raises(LmpyError, match="no rows"):
            lm("y ~ x", d.head(0))

    @pytest.mark.parametrize("subset", [[1, 0] * 4, [True, False], "x"])
    def test_a_subset_is_a_full_mask(self, subset):
        with pytest.raises(LmpyError, match="subset"):
            lm("y ~ x", d, subset=subset)


class TestAnovaAndSummary:
    def test_written_order(self):
        table = anova(lm("y ~ x + g", d))
        assert table["Sum Sq"].round(3).tolist()[:2] == [56.237, 0.507]
        assert_digits(table.loc["g", "Pr(>F)"], 0.909969)

    def test_the_largest_model_gives_the_variance(self):
        null, small, large = (lm(f, d) for f in ("y ~ 1", "y ~ x", "y ~ x + z"))
        row = anova(null, small, large).loc[2]
        assert (round(row["F"], 3), round(row["Pr(>F)"], 8)) == (278.853, 1.407e-05)
        row = anova(large, small).loc[2]
        assert (row["Df"], round(row["F"], 3), round(row["Pr(>F)"], 7)) == (-1, 49.533, 0.0008942)

    def test_models_of_different_data(self):
        gappy = without("z", 1)
        pairs = {
            "rows labelled 1": (lm("y ~ x", gappy), lm("y ~ x + z", gappy)),
            "rows labelled 1, 8": (lm("y ~ x", d.head(7)), lm("y ~ x + z", d.tail(7))),
            "weights": (lm("y ~ x", d), lm("y ~ x + z", d, weights="w")),
            "responses": (lm("y ~ x", d), lm("log(y) ~ x + z", d)),
        }
        for cause, pair in pairs.items():
            with pytest.raises(LmpyError, match=cause):
                anova(*pair)

    def test_nesting_is_judged_by_the_columns_not_their_names(self):
        large = lm("y ~ x + z", d)
        for other in (lm("y ~ w", d), lm("y ~ x", d.assign(x=d.w))):
            with pytest.warns(LmpyWarning, match="not nested"):
                assert anova(other, large).loc[2, ["F", "Pr(>F)"]].isna().all()
        for other in ("y ~ I(x + z)", "y ~ x + offset(z)"):
            assert anova(lm(other, d), large).loc[2].notna().all()
        assert anova(lm("y ~ x", d), lm("y ~ poly(x, 2)", d)).loc[2].notna().all()

    def test_no_intercept(self):
        assert_digits(lm("y ~ 0 + x", d).summary().r_squared, 0.9641972)
        s = lm("y ~ 0 + g", d).summary()
        assert_digits([s.r_squared, s.fstatistic[0]], 0.8648791, 10.6679678)
        assert "uncentred" in str(s)
        assert_digits(lm("y ~ g", d).summary().r_squared, 0.06011254)

    def test_no_terms(self):
        s = lm("y ~ 1", d).summary()
        assert (s.r_squared, s.fstatistic) == (0, None)
        assert_digits(lm("y ~ 0", d).summary().sigma, 7.645914)
        assert_digits(lmpy.aic(lm("y ~ x", d)), 31.24909)

    def test_constant_response_and_perfect_fit(self):
        with pytest.warns(LmpyWarning, match="constant"):
            s = lm("y ~ x", d.assign(y=0.1)).summary()
        assert_digits([s.r_squared, s.fstatistic[0]], NAN, NAN)
        for y in (2 * d.x + 1, d.x / 7 + 0.3):
            with pytest.warns(LmpyWarning, match="perfect"):
                assert "Residual standard error" in str(lm("y ~ x", d.assign(y=y)).summary())

    def test_bad_intervals(self):
        with pytest.raises(LmpyError, match="level"):
            lm("y ~ x", d).confint(level=95)
        with pytest.raises(LmpyError, match="'X' is not a coefficient.*'x'"):
            lm("y ~ x", d).confint("X")


class TestFormulaText:
    def test_powers(self):
        for formula in ("y ~ x + I(x^2)", "y ~ x + I(x**2)"):
            assert_digits(lm(formula, d).coefficients, 2.76071429, 0.62142857, 0.05952381)
        assert_digits(lm("y ~ x + -1", d).coefficients, 1.486765)

    @pytest.mark.parametrize(
        ("formula", "message"), [("y ~ x + x^2", r"I\(x\^2\)"), ("y ~ y + x", "response y")]
    )
    def test_terms_that_do_nothing(self, formula, message):
        for _ in range(2):  # the second time, from the cache of parsed formulas
            with pytest.warns(LmpyWarning, match=message):
                assert_digits(lm(formula, d).coefficients, *FIT_A)

    @pytest.mark.parametrize(
        ("term", "message"),
        [
            ("(1|z)", "Mixed models"),
            ("lag(x)", "does not shift"),
            ("print(x)", "print is not a function"),
            ('open("f")', "open is not a function"),
            ("x.__class__", "x.__class__ is not a column"),
            ('os.system("ls")', "os.system is not a function"),
            ("np.load(x)", "np.load is not a function"),
            ("1/z", r"I\(1/z\)"),
            ("I(g == c('a', 'b'))", "%in%"),
        ],
    )
    def test_refusals(self, term, message, capsys):
        with pytest.raises(LmpyError, match=message):
            lm(f"y ~ x + {term}", d)
        assert capsys.readouterr().out == ""

    def test_slips_are_named(self):
        with pytest.raises(LmpyError, match="formula must be a string"):
            lm(d, "y ~ x")
        with pytest.raises(LmpyError, match="x is the data's index"):
            lm("y ~ x", d.set_index("x"))
        with pytest.raises(LmpyError, match="digits"):
            lm("y ~ x", d).summary().format(digits=0)
        assert list(lm("y ~ x", d).confint(level=np.float32(0.9))) == ["5 %", "95 %"]

    def test_many_terms(self):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(620, 601))).add_prefix("x")
        total = " + ".join(frame.columns[1:])
        assert lm(f"x0 ~ {total}", frame).rank == 601
        assert lm(f"x0 ~ I({total})", frame).rank == 2

    @pytest.mark.parametrize("name", ["class", "dose.mg", "Intercept", "C", "log", "`dose mg`"])
    def test_awkward_names(self, name):
        frame = d.rename(columns={"x": name.strip("`")})
        assert_digits(lm(f"y ~ {name}", frame).coefficients, *FIT_A)
        assert lm(f"log(y) ~ {name} + C(g)", frame).coefficients.index[1] == name

    def test_repeated_names(self):
        with pytest.raises(LmpyError, match="more than one column named x"):
            lm("y ~ x", d.rename(columns={"z": "x"}))
        model = lm("y ~ g + gb", d.assign(gb=d.z))
        assert_digits(model.coefficients[["gb", "gb.1"]], 0.35424561, 0.53389474)
        assert_digits(model.confint(["gb", "gb.1"]).mean(axis=1), 0.35424561, 0.53389474)


class TestTheFittedObject:
    def test_outside_values_are_frozen(self):
        k = np.array([2.0])
        model = lm("y ~ I(x^k)", d)
        k[0] = 3
        assert_digits(model.predict({"x": 2}), 4.380574)
        assert_digits(model.update(". ~ .").predict({"x": 2}), 4.380574)

    @pytest.mark.parametrize("as_dict", [False, True])
    def test_later_edits_to_the_data_do_not_enter(self, as_dict):
        frame = base_frame()
        data = {name: frame[name].to_numpy(copy=True) for name in "yxz"} if as_dict else frame
        model = lm("y ~ x + z", data)
        if as_dict:
            data["y"][:] = 0
        else:
            frame.loc[:, "y"] = 0.0
        assert_digits(model.update(". ~ . - z").coefficients, *FIT_A)
        assert_digits(model.fitted_values + model.residuals, *d.y)

    def test_it_cannot_be_changed(self):
        model = lm("y ~ x", d)
        with pytest.raises(dataclasses.FrozenInstanceError):
            model.rank = 3
        for result in (model.coefficients, model.residuals):
            result.iloc[0] = 99
            result.index.name = "mine"
        assert_digits(model.coefficients, *FIT_A)
        assert model.residuals.equals(copy.deepcopy(model).residuals)
        assert model.coefficients.index.name is model.residuals.index.name is d.index.name is None

    def test_fitting_inside_a_function(self):
        def fit(formula, weights):
            return lm(formula, d, weights=weights)

        assert_digits(fit("y ~ x", d.w.to_numpy()).coefficients, 2.504605, 1.006579)

    def test_vectors_and_frames_in_scope(self):
        y, x, tv = list(d.y), d.x.to_numpy(), d
        assert_digits(lm("y ~ x").coefficients, *FIT_A)
        assert_digits(lm("tv$y ~ tv$x").predict({"x": [2, 10]}), *AT_2_AND_10)
        with pytest.raises(LmpyError, match="x is not a column.*env"):
            lm("y ~ x", env={"y": y, "others": (x, tv)})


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
