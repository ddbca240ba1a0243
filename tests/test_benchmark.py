"""The benchmark's own logic, which needs none of the peers."""

from argparse import Namespace

import numpy as np
import pytest

from tests.benchmarks import harness, measure, on_minigrad, report, workloads


def test_only_the_fastest_form_that_agrees_counts(monkeypatch):
    runs = {
        ("jax", "a"): (5.0, 1.0),
        ("jax", "b"): (4.0, 1.0),
        ("minigrad", "a"): (0.1, 1.01),
        ("minigrad", "b"): (2.0, 1.00001),
        ("minigrad-eager", "a"): (0.1, np.nan),
        ("minigrad-eager", "b"): (0.1, -1.0),
    }

    def child(module, job, limit):
        time, loss = runs[job["engine"], job["form"]]
        return {"time": time, "fingerprints": [measure.fingerprint(np.array(loss))]}

    monkeypatch.setattr(harness, "child", child)
    options = Namespace(engines=["minigrad", "minigrad-eager", "jax"], budget=0, limit=0, turns=2)
    best = harness.compare("", workloads.case("book"), lambda *_: "ab", options)
    assert report.speedup({"runs": best}, "minigrad", ["jax"]) == 2
    assert best["minigrad-eager"]["error"] == "differs from jax"


def test_a_fingerprint_sees_the_order_of_entries():
    x = np.arange(100.0)
    assert not harness.agree([measure.fingerprint(x[::-1])], [measure.fingerprint(x)], 1e-3)


def test_a_slow_process_is_ended():
    job = {"builder": "tests.benchmarks.engines", "case": workloads.case("rosenbrock")}
    job |= {"engine": "minigrad-eager", "form": "", "budget": 60}
    assert harness.child("tests.benchmarks.measure", job, 0.3) == {"error": "over 0.3 s"}


def test_arithmetic_of_the_book_step():
    assert workloads.case("book").flops == 2 * 10 * (2 * 784 * 30 + 3 * 30 * 10)


@pytest.mark.parametrize(
    "name", [w for w in workloads.WORKLOADS if w not in ("full-batch", "wide")]
)
@pytest.mark.filterwarnings("error")
def test_workloads_compile_at_random_sizes(name):
    """The compiled step gives what the eager one does, and jit has nothing to warn about."""
    case, results = workloads.random_case(name, seed=1), []
    for engine in ("minigrad-eager", "minigrad"):
        step = on_minigrad.build(case, engine)
        results.append([measure.fingerprint(x) for _ in range(3) for x in measure.arrays(step())])
    assert harness.agree(*results, case.tolerance)
    assert step.func.compiled.traces == 1
