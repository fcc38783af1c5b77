"""Simulate how often each default is right, and print a Markdown table for each topic.

python -m benchmarks.coverage                     everything
python -m benchmarks.coverage clusters            one module of benchmarks/coverage/designs
python -m benchmarks.coverage -k uneven --runs 500
"""

import argparse
import sys

from threadpoolctl import threadpool_limits

from benchmarks.coverage.simulation import Design, topics

HEADER = (
    "| design | runs | lmpy's default | right | R's default | right |\n|---|--:|---|--:|---|--:|"
)


def row(design: Design, runs: int, seed: int) -> tuple[str, bool]:
    """A row of the table, and whether lmpy's rate is as wanted."""
    runs = max(1, round(runs * design.share))
    ours, *theirs = design.rates(runs, seed)
    holds = design.holds(ours, runs)
    own = f"{design.default.name} | {ours:.1%}" + ("" if holds else " **missed**")
    other = "|" if design.r is None else f"{design.r.name} | {theirs[0]:.1%}"
    return f"| {design.name} | {runs:,} | {own} | {other} |", holds


def main() -> int:
    modules = topics()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("topics", nargs="*", help=f"any of {', '.join(modules)}")
    parser.add_argument("-k", default="", help="only the designs whose name holds this text")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(modules):
        parser.error(f"there is no topic {', '.join(sorted(unknown))}")
    missed = 0
    for module in (modules[name] for name in arguments.topics or modules):
        if chosen := [design for design in module.DESIGNS if arguments.k in design.name]:
            print(f"### {module.TITLE}\n\n{HEADER}")
            for design in chosen:
                text, holds = row(design, arguments.runs, arguments.seed)
                missed += not holds
                print(text, flush=True)
            print()
    return int(missed > 0)


if __name__ == "__main__":
    with threadpool_limits(1):  # the data sets are small
        sys.exit(main())
