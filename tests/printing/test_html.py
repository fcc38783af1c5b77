"""How printouts are laid out in a notebook."""

from xml.etree import ElementTree

from support import dataset

from lmpy import diagnose, lm, model_table


def page(result):
    return ElementTree.fromstring(result._repr_html_())


def code_lines(result):
    return [line.text for line in page(result) if "monospace" in line.get("style")]


def test_a_printout_starts_and_ends_with_text():
    first, *_, last = page(lm("mpg ~ wt", dataset("mtcars")).summary())
    assert first.text == "Call:"
    assert last.text.startswith("F-statistic")


def test_calls_are_set_as_code():
    cars = dataset("mtcars")
    m = lm("mpg ~ wt + hp", cars)
    assert code_lines(m.summary()) == ["lm(formula = mpg ~ wt + hp, data = cars)"]
    (advice,) = code_lines(diagnose(m))
    assert advice.startswith("  Try: ")


def test_only_a_table_for_a_paper_turns_off_the_stripes():
    m = lm("mpg ~ wt", dataset("mtcars"))
    assert {row.get("style") for row in page(model_table(m)).iter("tr")} == {"background:none"}
    assert {row.get("style") for row in page(m.summary()).iter("tr")} == {None}


def test_many_coefficients_wrap():
    m = lm("y ~ factor(g)", {"y": range(104), "g": [*range(52)] * 2})
    rows = [["".join(cell.itertext()) for cell in head[0]] for head in page(m).iter("thead")]
    assert sum(rows, []) == list(m.coefficients.index)
    assert max(len("".join(row)) for row in rows) < 80
