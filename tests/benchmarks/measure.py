"""The child process: build one step, time it, and print the figures as JSON."""

import json
import resource
import statistics
import sys
import warnings
from importlib import import_module
from time import perf_counter

import numpy as np

from tests.benchmarks.harness import Case

CHECKED_STEPS = 4


def arrays(result):
    """A result as NumPy arrays. This also waits for JAX, which returns before it has finished."""
    if isinstance(result, list | tuple):
        return [array for item in result for array in arrays(item)]
    return [np.asarray(result.detach().numpy() if hasattr(result, "detach") else result)]


def fingerprint(array):
    """The norm, and a projection on a fixed random vector, which a change of any entry moves."""
    x = array.astype(np.float64).ravel()
    direction = np.random.default_rng(0).standard_normal(x.size) if x.size > 1 else 1
    return [float(np.sqrt(np.sum(x * x))), float(np.sum(x * direction))]  # no BLAS: it would spin


def timed(step, calls):
    """Seconds a call, and the last result."""
    start = perf_counter()
    for _ in range(calls):
        result = step()
    result = arrays(result)
    return (perf_counter() - start) / calls, result


def measure(step, budget):
    """Keep the first steps' results for checking, then take the median over rounds of calls."""
    times, fingerprints = [], []
    for _ in range(CHECKED_STEPS):
        seconds, result = timed(step, 1)
        times.append(seconds)
        fingerprints += map(fingerprint, result)
    rounds, seconds, end = [], min(times), perf_counter() + budget
    while len(rounds) < 3 or perf_counter() < end:
        seconds, _ = timed(step, max(1, round(budget / 25 / seconds)))
        rounds.append(seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "time": statistics.median(rounds),
        "fastest": min(rounds),
        "first": times[0],
        "memory": peak * (1 if sys.platform == "darwin" else 1024),
        "fingerprints": fingerprints,
    }


def main(builder, case, engine, form, budget):
    if engine == "minigrad-numpy":
        sys.modules["llvmlite"] = None  # importing it now fails, as if it were not installed
    step = import_module(builder).build(Case(*case), engine, form)
    # A step that jit cannot compile runs eagerly, with a warning that belongs beside its time.
    with warnings.catch_warnings(record=True) as caught:
        figures = measure(step, budget)
    print(json.dumps(figures | {"warnings": sorted({str(w.message) for w in caught})}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
