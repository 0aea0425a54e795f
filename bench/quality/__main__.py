"""Measures the picture, prints the figures, and fails if one misses its bound."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from job import Unavailable

from quality.common import Choice, Report
from quality.depth import BLENDS, CASES
from quality.parallax_rigs import FOOTAGE
from quality.project import RIGS, VARIANTS


def measures() -> list[str]:
    names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return [
        name
        for name in names
        if name != "__main__" and hasattr(importlib.import_module(f"quality.{name}"), "measure")
    ]


def main() -> None:
    known = measures()
    parser = argparse.ArgumentParser(prog="scripts/quality", description=__doc__)
    parser.add_argument(
        "measures", metavar="MEASURE", nargs="*", help=f"any of {', '.join(known)} (default: all)"
    )
    parser.add_argument("--backend", default="auto", choices=["auto", "cuda", "cpu"])
    parser.add_argument(
        "--keep",
        metavar="FOLDER",
        type=Path,
        help="leave the pictures there, and Hugin's results for the next run",
    )
    real = parser.add_argument_group(
        "colour, steps, photometry, depth and parallax", "All but --runs may be repeated."
    )
    real.add_argument(
        "--rig",
        action="append",
        default=[],
        choices=sorted({*RIGS, *FOOTAGE, *CASES}),
        metavar="RIG",
        help="only this rig: %(choices)s",
    )
    real.add_argument(
        "--variant",
        action="append",
        default=[],
        choices=sorted({*VARIANTS, *BLENDS}),
        help="only the config as imported, or with this blend, or without match_exposure",
    )
    real.add_argument(
        "--set", action="append", default=[], metavar="LINE", help="replace a top-level key"
    )
    real.add_argument(
        "--runs", type=int, default=Choice.enblend_runs, help="of enblend, for the median step"
    )
    real.add_argument("--untimed", action="store_true", help="leave out the CPU time of parallax")
    arguments = parser.parse_args()
    choice = Choice(
        arguments.rig,
        arguments.variant,
        arguments.set,
        max(arguments.runs, 1),
        not arguments.untimed,
    )
    if unknown := set(arguments.measures) - set(known):
        parser.error(f"there is no measure {min(unknown)}; expected {', '.join(known)}")

    missed: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.measures or known:
            print(f"== {name}", flush=True)
            folder = (arguments.keep or Path(scratch)).resolve() / name
            report = Report(folder, arguments.backend, choice=choice)
            report.folder.mkdir(parents=True, exist_ok=True)
            try:
                importlib.import_module(f"quality.{name}").measure(report)
            except Unavailable as reason:
                print(f"SKIPPED: {reason}")
            missed += (f"{name}: {what}" for what in report.missed)
    if missed:
        sys.exit("These miss their bounds:\n  " + "\n  ".join(missed))


main()
