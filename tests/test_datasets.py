"""The data sets, and the figures that textbooks print for them."""

import functools
import http.server
import threading

import pandas as pd
import pytest
from support import assert_digits, outside

from lmpy import LmpyError, anova, datasets, lm


def test_bundled_sets_keep_labels_and_levels():
    assert datasets.load("mtcars").index[0] == "Mazda RX4"
    assert list(datasets.load("warpbreaks").tension.cat.categories) == ["L", "M", "H"]
    for name in ("iris", "npk", "oats", "OBrienKaiserLong", "ToothGrowth", "CigarettesSW"):
        assert datasets.load(name).notna().all(axis=None)  # a misspelt level would be missing
    assert datasets.load("Prestige").type.isna().sum() == 4
    with pytest.raises(LmpyError, match="Did you mean 'Prestige'"):
        datasets.load("prestige")


def test_outside_sets_come_from_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LMPY_DATA", str(tmp_path))
    with pytest.raises(LmpyError, match="Download https://.*mobility.csv.*LMPY_DATA"):
        datasets.load("mobility")
    (tmp_path / "mobility.csv").write_text("Mobility,Commute\n0.1,0.3\n")
    assert datasets.load("mobility").to_dict("list") == {"Mobility": [0.1], "Commute": [0.3]}


def test_outside_sets_come_from_a_server(tmp_path, monkeypatch):
    homes = pd.DataFrame(1, range(522), range(11)).assign(Price=360000)
    for name, table in {"homes": homes, "short": homes[:500], "narrow": homes.iloc[:, 1:]}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "moved.csv").write_text("<html>This page has moved</html>")
    monkeypatch.delenv("LMPY_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            monkeypatch.setitem(datasets.ADDRESSES, "real-estate", f"{site}/homes.csv")
            assert datasets.load("real-estate").Price.tolist() == [360000] * 522
            for name, cause in (
                ("absent", "404"),
                ("moved", "no column Price"),
                ("short", "500 rows and 12 columns, not 522 and 12"),
                ("narrow", "11 columns"),
            ):
                monkeypatch.setitem(datasets.ADDRESSES, "real-estate", f"{site}/{name}.csv")
                with pytest.raises(LmpyError, match=f"{cause}.*LMPY_DATA"):
                    datasets.load("real-estate")
        finally:
            server.shutdown()


@pytest.mark.usefixtures("solver")
class TestPublishedFigures:
    def test_cats(self):
        model = lm("Hwt ~ Sex + Bwt", datasets.load("cats"))
        # The text prints -0.4149: summary() rounds -0.41495 a second time.
        assert_digits(model.coefficients.round(5), -0.41495, -0.0821, 4.07577)
        assert all(
            figure in str(model.summary()) for figure in ("-0.4149", "-0.0821", "4.0758", "0.6468")
        )

    def test_chicago(self):
        model = lm("death ~ tmpd", outside("chicago"))
        assert model.coefficients.round(7).tolist() == [129.9570512, -0.2896443]
        assert round(model.summary().fstatistic.value, 2) == 803.07

    def test_mobility(self):
        small = lm("Mobility ~ Commute", outside("mobility"))
        row = anova(small, small.update(". ~ . + Latitude + Longitude")).loc[2]
        assert (round(row["F"], 4), round(row["Pr(>F)"], 6)) == (5.3491, 0.004942)

    def test_televisions(self):
        model = lm("log(ppTV) ~ log(ppDr)", outside("tv"))
        assert model.coefficients.round(4).tolist() == [-4.3417, 0.9527]
        assert "2 observations deleted due to missingness" in str(model.summary())
