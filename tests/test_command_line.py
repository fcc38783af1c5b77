"""python -m lmpy."""

import sys

import pytest
from support import assert_matches, base_frame, reference

from lmpy.__main__ import main, read_delimited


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


ROWS = [
    ["y", "x", "g"],
    *([str(y), f"{i}.5", g] for i, (y, g) in enumerate(zip(base_frame().y, ["None", "Léger"] * 4))),
]


def joined(rows=ROWS, sep=",", end="\n"):
    return "".join(sep.join(row) + end for row in rows)


def with_row_names(corner):
    return [corner + ROWS[0], *([f'"{i}"', *row] for i, row in enumerate(ROWS[1:], 1))]


FILES = {
    "semicolons": [joined(sep=";")],
    "tabs": [joined(sep="\t")],
    "spaces after commas": [joined(sep=", ")],
    "Windows": ["\ufeff" + joined(end="\r\n")],
    "trailing commas": [joined(ROWS[:1]) + joined(ROWS[1:], end=",\n")],
    "padded by a spreadsheet": [joined(end=",,\n") + ",,,,\n"],
    "write.csv": [joined(with_row_names(['""']))],
    "write.table": [joined(with_row_names([]), sep=" ")],
    "write.csv2": [joined(with_row_names(['""']), sep=";").replace(".", ","), "--decimal", ","],
    "another separator": [joined(sep="~"), "--sep", "~"],
    "a tab as a shell passes it": [joined(sep="\t").replace("y", '"y"'), "--sep", r"\t"],
    "another encoding": [joined(), "--encoding", "cp1252"],
}


@pytest.mark.parametrize("kind", FILES)
def test_files_as_people_save_them(kind, monkeypatch, capsys, tmp_path):
    def summary(text, *options):
        (tmp_path / "d.csv").write_bytes(text.encode("cp1252" if "cp1252" in options else "utf-8"))
        run(monkeypatch, "y ~ .", tmp_path / "d.csv", *options)
        return capsys.readouterr().out

    clean = summary(joined())
    assert "gNone" in clean and "5 degrees of freedom" in clean
    assert summary(*FILES[kind]) == clean


def test_missing_values_and_logicals(tmp_path):
    (tmp_path / "d.csv").write_text('x,b,g,none\n"r1",1,TRUE,null,NA\n"r2",null,,full,NA\n')
    table = read_delimited(tmp_path / "d.csv", None, ".", "utf-8")
    assert table.loc["r1"].dropna().to_dict() == {"x": 1, "b": True, "g": "null"}
    assert table.loc["r2"].dropna().to_dict() == {"g": "full"}


@pytest.mark.parametrize("rows", ["1,2\n3,4,5\n", "1,2,3,4\n5,6,7,8\n"])
def test_a_row_with_too_many_fields_is_refused(rows, monkeypatch, tmp_path):
    (tmp_path / "d.csv").write_text(f"y,x\n{rows}")
    with pytest.raises(SystemExit, match="could not be read"):
        run(monkeypatch, "y ~ x", tmp_path / "d.csv")


def test_what_is_ambiguous_names_its_option(monkeypatch, tmp_path):
    (tmp_path / "d.csv").write_text(joined(sep=";").replace(".", ","), encoding="cp1252")
    with pytest.raises(SystemExit, match="--encoding"):
        run(monkeypatch, "y ~ x", tmp_path / "d.csv")
    with pytest.raises(SystemExit, match="--decimal"):
        run(monkeypatch, "y ~ x", tmp_path / "d.csv", "--encoding", "cp1252")


def test_a_workbook_is_not_blamed_on_its_encoding(monkeypatch, tmp_path):
    (tmp_path / "d.xlsx").write_bytes(b"PK\x03\x04\x8f")
    with pytest.raises(SystemExit, match="not a text file"):
        run(monkeypatch, "y ~ x", tmp_path / "d.xlsx")
