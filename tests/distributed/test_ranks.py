"""Real MPI jobs on this one machine, against the same training in a single plain process."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from minigrad import nn

pytest.importorskip("mpi4py")
jobs = pytest.importorskip("tests.distributed.jobs")

MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")
pytestmark = pytest.mark.skipif(not MPIEXEC.exists(), reason="needs the mpich wheel")


def launch(ranks, *arguments, succeeds=True):
    """Run a job; with 0 ranks, as a plain script. One that hangs is ended, and fails the test."""
    launcher = [MPIEXEC, "-launcher", "fork", "-hosts", "127.0.0.1", "-n", str(ranks)]
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    result = subprocess.run(
        [*(launcher if ranks else []), sys.executable, jobs.__file__, *arguments],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result


def plain(optimizer):
    return optimizer


@pytest.fixture(scope="module")
def alone():
    return {name: train(jobs.network(0), plain) for name, train in jobs.WAYS.items()}


@pytest.fixture(scope="module", params=[0, 2, 3], ids=["1 rank", "2 ranks", "3 ranks"])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    return max(request.param, 1), folder, launch(request.param, "agree", folder)


@pytest.mark.parametrize("way", jobs.WAYS)
def test_any_number_of_ranks_reaches_the_same_weights(job, alone, way):
    ranks, folder, _ = job
    first, *others = (np.load(folder / f"rank-{k}.npz")[way] for k in range(ranks))
    assert_allclose(first, alone[way], rtol=1e-10, atol=1e-12)
    for other in others:
        assert_array_equal(other, first)


def test_only_rank_0_prints_and_saves(job):
    ranks, folder, result = job
    assert result.stdout == f"rank 0 of {ranks} prints\n"
    assert result.stderr.count(" 0/6 ") == 1  # one bar for the run of six steps
    assert [path.name for path in folder.glob("saved-by-*")] == ["saved-by-0"]


def test_ranks_build_the_same_model_with_no_seed(job):
    assert len({np.load(path)["unseeded"].tobytes() for path in job[1].glob("rank-*")}) == 1


def test_each_rank_has_its_own_dropout(job):
    ranks, folder, _ = job
    assert len({np.load(path)["draws"].tobytes() for path in folder.glob("rank-*")}) == ranks


def test_ranks_share_the_cores(job):
    ranks, folder, _ = job
    threads = sum(np.load(folder / f"threads-{k}.npy").max() for k in range(ranks))
    assert ranks <= threads <= max(ranks, os.cpu_count())


def test_a_rank_learns_from_its_own_share_of_a_memory_map(tmp_path):
    launch(2, "mapped", tmp_path)
    net = jobs.network(0)
    mg.fit(net, nn.cross_entropy, jobs.gd(net.parameters()), jobs.X, jobs.LABELS, 2)
    assert_allclose(np.load(tmp_path / "mapped-1.npy"), jobs.flat(net), atol=1e-12)


@pytest.mark.parametrize(
    ("failure", "words", "ranks"),
    [("exception", "ZeroDivisionError", 3), ("exit", "rank 1 ended", None), ("kill", "", None)],
)
def test_a_failing_rank_ends_the_job_and_other_ranks_resume_it(tmp_path, failure, words, ranks):
    assert words in launch(2, "resumable", tmp_path, failure, succeeds=False).stderr
    assert not (tmp_path / "end.npy").exists()
    net = jobs.network(1)
    adam = jobs.adam(net.parameters())
    mg.load(tmp_path / "run", net, adam)
    assert adam.state_dict()["state.0.t"] in (6, 9)  # rank 0 may yet have saved the third epoch

    if ranks:
        launch(ranks, "resumable", tmp_path)
    else:
        jobs.resumable(tmp_path, wrap=plain)
    jobs.resumable(tmp_path / "unbroken", wrap=plain)
    assert_allclose(*(np.load(tmp_path / f) for f in ("end.npy", "unbroken/end.npy")), atol=1e-10)


def test_a_rank_that_fails_before_it_has_joined_ends_the_job(tmp_path):
    assert "absent.npy" in launch(2, "without_data", tmp_path, succeeds=False).stderr


@pytest.mark.parametrize("form", ["table", "batches"])
def test_ranks_that_shuffled_their_own_way_are_stopped(tmp_path, form):
    assert "the same seed" in launch(2, "with_other_rows", tmp_path, form, succeeds=False).stderr
