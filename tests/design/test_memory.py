"""Work that there is no memory for is refused before it starts, with its term and a remedy."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, effects, lm, model_matrix
from lmpy.support import memory

K = np.arange(40_000)
D = pd.DataFrame({"y": np.sin(K), "x": np.cos(K), "id": K % 5000, "g": K % 400})


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1e8)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + factor(id)", r'4,999 of them for factor\(id\).* 100 MB.*feols\("y ~ x \| id"'),
        ("y ~ C(id, sum)", r"contrast matrix of C\(id, sum\).*Treatment"),
        ("y ~ poly(x, 500)", r"In poly\(x, 500\): A basis .* 320 MB"),
        ("y ~ bs(x, 500)", r"In bs\(x, 500\): A basis"),
        ("y ~ cr(x, df = 500)", r"In cr\(x, df = 500\): A basis"),
        ("y ~ rep(1, 1e8)", "A sequence of 100,000,000 values"),
        ("y ~ I(1:1e7)", "A sequence of 10,000,000 values"),
        ("y ~ te(ns(x, 30), ns(y, 30))", "900 columns needs"),
    ],
)
def test_a_fit_is_refused(formula, message, small_machine):
    with pytest.raises(LmpyError, match=message):
        lm(formula, D)


def test_a_design_that_fits_may_be_too_large_to_write_out(small_machine):
    model = lm("y ~ factor(g)", D)
    calls = (model.model_matrix, lambda: effects(model), lambda: model_matrix("~ factor(g)", D))
    for call in (*calls, lambda: model_matrix(model, D)):
        with pytest.raises(LmpyError, match=r"40,000 rows .* for factor\(g\)"):
            call()


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/pod/job", "", ("memory.max", "memory.current", "file")),
        (
            "4:memory:/pod/job",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
        ),
    ],
)
def test_the_tightest_control_group_counts(line, folder, names, tmp_path, monkeypatch):
    (tmp_path / "self").mkdir()
    (tmp_path / "self/cgroup").write_text(f"3:cpu:/\n{line}\n")
    for group, limit in (("pod", "5000"), ("pod/job", "max")):
        (path := tmp_path / folder / group).mkdir(parents=True)
        (path / names[0]).write_text(f"{limit}\n")
        (path / names[1]).write_text("3000\n")
        (path / "memory.stat").write_text(f"anon 2500\n{names[2]} 500\n")
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available_bytes() == 2500


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_the_address_space_counts():
    program = (
        "import resource, numpy as np, lmpy\n"
        "resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))\n"
        "k = np.arange(30_000)\n"
        "lmpy.lm('y ~ factor(id)', {'y': np.sin(k), 'id': k % 10_000})"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "LmpyError: A fit of 10,000 columns" in done.stderr
