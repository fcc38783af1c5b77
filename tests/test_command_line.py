"""python -m lmpy."""

import sys

import pytest
from support import assert_matches, base_frame, reference

from lmpy.__main__ import main


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["lmpy", *map(str, arguments)])
    main()


def test_it_prints_rs_summary(monkeypatch, capsys):
    run(monkeypatch)
    assert_matches(capsys.readouterr().out, reference("core")["additive summary"])


def test_a_file_and_its_errors(monkeypatch, capsys, tmp_path):
    base_frame().to_csv(tmp_path / "d.csv")
    run(monkeypatch, "y ~ x", tmp_path / "d.csv")
    assert "1.1571" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="q is not a column"):
        run(monkeypatch, "y ~ q", tmp_path / "d.csv")
    with pytest.raises(SystemExit, match="absent.csv could not be read"):
        run(monkeypatch, "y ~ x", tmp_path / "absent.csv")
