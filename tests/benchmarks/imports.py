"""What each import adds to NumPy's, in a new process: python -m tests.benchmarks.imports [RUNS]"""

import statistics
import subprocess
import sys

from tests.benchmarks import report

IMPORTS = ["minigrad", "minigrad.nn, minigrad.optim", "autograd.numpy", "jax.numpy", "torch"]


def added(modules):
    code = f"import time, numpy; t = time.perf_counter(); import {modules}"
    return float(
        subprocess.check_output([sys.executable, "-c", code + "; print(time.perf_counter() - t)"])
    )


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 9
    rows = [
        [f"`import {modules}`", report.duration(statistics.median(map(added, [modules] * runs)))]
        for modules in IMPORTS
    ]
    print(report.markdown(f"Import time after NumPy's, the median of {runs}", ["", "time"], rows))
