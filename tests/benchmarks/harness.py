"""Time cases on engines, each in a process of its own, and check that they compute the same.

A benchmark is a module with `build(case, engine, form)`, which returns a function of no arguments
to time. An engine may have several forms, ways to write the same work; its fastest one counts.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.benchmarks import report

ROOT = Path(__file__).parents[2]
# These would hold a peer back: they cap threads, or pin BLAS to the kernels of an older processor.
UNSET = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_THREAD_LIMIT", "VECLIB_MAXIMUM_THREADS"}


class Case(NamedTuple):
    """A kind of work at given sizes.

    Results must agree within `tolerance` of their norm, unless it is None because they are random.
    `flops` counts the arithmetic of the matrix products.
    """

    name: str
    kind: str
    sizes: dict
    tolerance: float | None
    flops: int = 0


def child(module, job, limit):
    """The JSON on the last line that a module prints, or else {"error": why}."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in UNSET and not name.endswith("_NUM_THREADS")
    }
    command = [sys.executable, "-m", module, json.dumps(job)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0, **pipes) as process:
        try:
            out, errors = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            return {"error": f"over {limit:g} s"}
        finally:
            if process.returncode is None:  # the group, as torch.compile starts compilers
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        print(errors[-2000:], file=sys.stderr)
        return {"error": f"failed with status {process.returncode}"}
    return json.loads(out.splitlines()[-1])


def agree(found, expected, tolerance):
    """Are two lists of fingerprints the same, relative to the norm of each array?"""
    found, expected = np.array(found), np.array(expected)
    return found.shape == expected.shape and bool(
        tolerance is None or np.all(abs(found - expected) <= tolerance * expected[:, :1])
    )


def compare(builder, case, forms, options):
    """For each engine, the fastest of its forms that agrees with the first peer to finish."""
    runs, reference = defaultdict(list), None
    # The engines take turns, so that a slow minute of the machine does not fall on one alone.
    for engine in sorted(options.engines, key=report.is_ours) * options.turns:
        for form in forms(case, engine):
            job = {"builder": builder, "case": case, "engine": engine, "form": form}
            run = child("tests.benchmarks.measure", job | {"budget": options.budget}, options.limit)
            if "error" not in run:
                reference = reference or (engine, run["fingerprints"])
                if not agree(run["fingerprints"], reference[1], case.tolerance):
                    run = {"error": f"differs from {reference[0]}", "found": run["fingerprints"]}
            runs[engine].append(run | {"form": form})
            outcome = run.get("error") or report.duration(run["time"])
            print(f"{case.name:24} {engine:18} {form:24} {outcome}", file=sys.stderr)
    return {engine: fastest(tried) for engine, tried in runs.items()}


def fastest(runs):
    times = [[run["form"], run.get("time", run.get("error"))] for run in runs]
    return min(runs, key=lambda run: run.get("time", np.inf)) | {"forms": times}


def parser(description, engines, budget=1.0):
    """The options that every benchmark has."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help="run only the cases whose names start so")
    add("--engines", nargs="+", choices=engines, default=engines, help="run only these")
    add("--without", nargs="+", choices=engines, default=[], help="leave these out")
    add("--budget", type=float, default=budget, help="seconds of timing a process (%(default)s)")
    add("--turns", type=int, default=1, help="times to run each form; the fastest counts (1)")
    add("--limit", type=float, default=120, help="seconds before a process is ended (%(default)s)")
    add("--json", type=Path, help="write every figure here, after each case")
    add("--chart", type=Path, help="write a chart here (.svg or .png)")
    return parser


def run(builder, cases, options, forms=lambda case, engine: [""]):
    """Run the chosen cases and print the tables. Exit with 1 if a result is wrong or missing."""
    options.engines = [engine for engine in options.engines if engine not in options.without]
    for name in options.names:
        if not any(case.name.startswith(name) for case in cases):
            sys.exit(f"no case is named {name}; choose from {', '.join(c.name for c in cases)}")
    cases = [case for case in cases if case.name.startswith(tuple(options.names) or "")]
    results = {
        "machine": child("tests.benchmarks.machine", {}, 60),
        "engines": options.engines,
        "cases": [],
    }
    for case in cases:
        results["cases"].append(case._asdict() | {"runs": compare(builder, case, forms, options)})
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    report.show(results, options.chart)
    errors = [run.get("error", "") for case in results["cases"] for run in case["runs"].values()]
    sys.exit(any(error.startswith(("failed", "differs")) for error in errors))
