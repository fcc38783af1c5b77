"""Every notebook runs on this checkout, shows each figure once, and is stored with its outputs."""

import json
import re
import sys
from pathlib import Path

import pytest
from support import outside_path

import lmpy

nbclient = pytest.importorskip("nbclient", reason="needs lmpy[dev]")
nbformat = pytest.importorskip("nbformat", reason="needs lmpy[dev]")

ROOT = Path(__file__).parents[1]
each_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Execute a notebook in an empty folder, with this interpreter and this checkout's lmpy."""
    kernel = tmp_path / "kernels" / "checkout"
    kernel.mkdir(parents=True)
    spec = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "checkout",
        "language": "python",
        "env": {"PYTHONPATH": str(ROOT), "MPLBACKEND": "module://matplotlib_inline.backend_inline"},
    }
    (kernel / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))

    def execute(notebook):
        client = nbclient.NotebookClient(
            notebook,
            kernel_name="checkout",
            timeout=300,
            resources={"metadata": {"path": tmp_path}},
        )
        return client.execute()

    return execute


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def figure_counts(notebook):
    """How many figures each cell shows."""
    cells = code_cells(notebook)
    return [sum("image/png" in out.get("data", ()) for out in cell.outputs) for cell in cells]


def figures(notebook):
    return [
        out.data["image/png"] for out in outputs(notebook) if "image/png" in out.get("data", ())
    ]


def test_there_are_eight_notebooks():
    assert len(list(ROOT.glob("notebooks/*.ipynb"))) == 8


def test_the_kernel_is_this_checkout_and_shows_a_figure_once_however_it_is_made(run):
    sources = [
        "import sys, lmpy; print(sys.executable, lmpy.__file__, sep='\\n')",
        "m = lmpy.lm('mpg ~ wt', lmpy.datasets.load('mtcars'))",
        "lmpy.plot(m, which=1)",
        "figure = lmpy.plot(m, which=2)",
        "lmpy.plots.leverage(m); lmpy.plots.histogram(m)",
    ]
    done = run(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources]))
    shown = "".join(output.text for output in done.cells[0].outputs if output.name == "stdout")
    assert shown.splitlines() == [sys.executable, str(ROOT / "lmpy" / "__init__.py")]
    assert figure_counts(done) == [0, 0, 1, 1, 2]


@each_notebook
def test_notebook_runs_and_shows_each_figure_once(path, run):
    notebook = nbformat.read(path, as_version=4)
    code = "\n".join(cell.source for cell in code_cells(notebook))
    for name in lmpy.datasets.ADDRESSES:
        if f'load("{name}")' in code:
            outside_path(f"{name}.csv")
    stored = figure_counts(notebook)

    done = run(notebook)
    assert not [output for output in outputs(done) if output.output_type == "error"]
    assert figure_counts(done) == stored and max(stored) <= 1
    assert len(set(figures(done))) == sum(stored)


@each_notebook
def test_stored_outputs_are_whole_small_and_clean(path):
    notebook = nbformat.read(path, as_version=4)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert path.stat().st_size < 600_000
    for output in outputs(notebook):
        assert output.output_type != "error"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"(^|[\s\"'])(/|[A-Z]:\\)\w+[/\\]", text), "an absolute path"
        assert "\r" not in text, "a progress bar"
