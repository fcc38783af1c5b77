"""Time lmpy beside R and the Python peers, and print a Markdown table.

    python -m benchmarks.run                  everything
    python -m benchmarks.run real_frames      one module of benchmarks/cases
    python -m benchmarks.run -k "1e6 x 20"    the cases whose name holds this text

Needs Rscript on PATH or in $RSCRIPT, and the `bench` extra.
"""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
from pathlib import Path

import threadpoolctl

from benchmarks import cases
from benchmarks.harness import USUAL_GOAL, Case, agree, time_python, time_r

QUICK_PEER_SECONDS = 5e-3


def milliseconds(seconds: float) -> str:
    """A time to about three digits."""
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def machine() -> str:
    """Name the processor and the BLAS kernel, on which every ratio depends."""
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    processor = facts.get("model name", platform.processor())
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    kernels = {
        f"{pool['internal_api']} {pool.get('architecture', '')}, {pool['num_threads']} threads"
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "blas"
    }
    forced = os.environ.get("OPENBLAS_CORETYPE", "unset")
    return (
        f"Processor: {processor}, {os.cpu_count()} cores. BLAS: {'; '.join(sorted(kernels))}. "
        f"OPENBLAS_CORETYPE, which R inherits: {forced}."
    )


def judged(case: Case, ours: float, fastest: float) -> str:
    """The goal, and whether it was missed. The usual one is lower where the peer is quick."""
    if case.goal == USUAL_GOAL and fastest < QUICK_PEER_SECONDS and not case.is_headline:
        goal, met = "1, or 1 ms", ours <= max(fastest, 1e-3)
    else:
        goal, met = f"{case.goal:.3g}", fastest >= case.goal * ours
    return (goal if met else f"{goal} **missed**") if case.goal else ""


def run_case(case: Case, alone: bool) -> tuple[str, bool]:
    """A row of the table, and whether the answers agreed."""
    data = case.data()
    ours = time_python(case.lmpy, data)
    if alone or not (case.r or case.python):
        return f"| {case.name} | {milliseconds(ours.seconds)} | | | |", True
    peers = time_r(case.r, data) | {k: time_python(side, data) for k, side in case.python.items()}
    differing = [
        name
        for name, peer in peers.items()
        if case.rtol is not None and not agree(ours.answer, peer.answer, case.rtol)
    ]
    fastest = min(peer.seconds for peer in peers.values())
    ratio = fastest / ours.seconds
    shown = ", ".join(f"{name} {milliseconds(peer.seconds)}" for name, peer in peers.items())
    goal = judged(case, ours.seconds, fastest)
    problem = f" ANSWERS DIFFER from {', '.join(differing)}" if differing else ""
    row = f"| {case.name} | {milliseconds(ours.seconds)} | {shown} | {ratio:,.1f} | {goal} |"
    return row + problem, not differing


def main() -> int:
    """Run the chosen cases. The exit status is 1 if any answers differ."""
    modules = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    modules.sort(key=lambda name: name != "real_frames")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("modules", nargs="*", default=modules, help=", ".join(modules))
    parser.add_argument("-k", default="", metavar="TEXT")
    parser.add_argument("--alone", action="store_true", help="time lmpy without its peers")
    arguments = parser.parse_args()
    print("# All timings", machine(), sep="\n\n", end="\n\n")
    print("| work | lmpy, ms | peers, ms | ratio | goal |\n|---|--:|---|--:|---|")
    all_agree = True
    for name in arguments.modules:
        print(f"| **{name}** | | | | |")
        for case in importlib.import_module(f"benchmarks.cases.{name}").CASES:
            if arguments.k in case.name:
                row, agreed = run_case(case, arguments.alone)
                print(row, flush=True)
                all_agree &= agreed
    return int(not all_agree)


if __name__ == "__main__":
    sys.exit(main())
