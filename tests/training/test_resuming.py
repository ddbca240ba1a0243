"""A run that is broken off and taken up again ends with the bits of an unbroken one."""

import dataclasses
import functools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_equal

import minigrad as mg
from minigrad import nn, optim
from minigrad.training import CheckpointError

rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(44, 5)), rng.integers(3, size=44)


class Job:
    """It has every kind of state: slots, a schedule, dropout, buffers and a best epoch."""

    def __init__(self, seed=0, lr=0.05):
        mg.seed(seed)
        self.net = nn.Sequential(
            nn.Linear(5, 9), nn.BatchNorm1d(9), nn.Dropout(0.3), nn.Linear(9, 3)
        )
        self.adam = optim.AdamW(self.net.parameters(), lr, batch_size=10)
        self.schedule = optim.lr_scheduler.CosineAnnealingLR(self.adam, 40)
        self.loss = nn.cross_entropy

    def fit(self, path, epochs=6, x=X, **options):
        options = {"validation": (-X, LABELS), "metrics": "accuracy", "patience": 9} | options
        options |= {"schedule": self.schedule, "schedule_every": "step", "gradient_norms": True}
        parts = self.net, self.loss, self.adam, x, LABELS, epochs
        history = mg.fit(*parts, checkpoint=path, progress=False, **options)
        assert len(history.seconds) == len(history.loss)
        record = dataclasses.asdict(history) | {"seconds": None}
        return record, self.net.state_dict(), self.adam.state_dict(), mg.random.get_state()


@pytest.fixture(scope="module")
def unbroken():
    return Job().fit(None)


def at_epoch(epoch, action):
    return lambda history: len(history.loss) == epoch and action()


@pytest.mark.parametrize(("epoch", "anew"), [(1, False), (4, False), (4, True)])
def test_after_ctrl_c(unbroken, tmp_path, epoch, anew):
    job, interrupt = Job(), at_epoch(epoch, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        job.fit(tmp_path / "run", callback=interrupt)
    job = Job(seed=1) if anew else job
    assert_equal(job.fit(tmp_path / "run"), unbroken)
    assert_equal(job.fit(tmp_path / "run"), unbroken)  # with nothing left to do


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_after_a_kill(unbroken, tmp_path):
    child = subprocess.run([sys.executable, __file__, tmp_path / "run"], timeout=120)
    assert child.returncode == -signal.SIGKILL
    epochs = []
    ending = Job(seed=1).fit(tmp_path / "run", callback=lambda h: epochs.append(len(h.loss)))
    assert_equal(ending, unbroken)
    assert epochs == [3, 4, 5, 6]


def test_with_a_loader_that_shuffles(tmp_path):
    def run(path, epochs):
        mg.seed(0)
        net = nn.Linear(5, 3)
        sgd = optim.SGD(net.parameters(), 0.1, batch_size=11)
        loader = type("Loader", (), {"__iter__": lambda _: sgd.batches(X, LABELS)})()
        mg.fit(net, nn.cross_entropy, sgd, loader, epochs=epochs, checkpoint=path, progress=False)
        return net.state_dict()

    run(tmp_path / "run", 2)
    assert_equal(run(tmp_path / "run", 4), run(None, 4))


def test_a_checkpoint_costs_a_loader_no_batch(tmp_path):
    batches, net = iter([(X, LABELS)] * 2), nn.Linear(5, 3)
    loader = type("Loader", (), {"__iter__": lambda _: iter([next(batches)])})()
    sgd = optim.SGD(net.parameters(), 0.1)
    history = mg.fit(net, nn.cross_entropy, sgd, loader, epochs=2, checkpoint=tmp_path / "run")
    assert len(history.loss) == 2


def test_another_run_is_neither_resumed_nor_overwritten(tmp_path):
    path = tmp_path / "run"
    Job().fit(path, 2)
    saved = path.read_bytes()
    for job, options, message in [
        (Job(lr=0.01), {}, "lr was 0.05, and is now 0.01"),
        (Job(), {"x": X + 1}, "the data was"),
        (Job(), {"metrics": None}, "metrics"),
        (Job(), {"epochs": 1}, "done 2 epochs"),
    ]:
        with pytest.raises(CheckpointError, match=message):
            job.fit(path, **options)
    assert path.read_bytes() == saved
    path.write_bytes(saved[:-1])
    with pytest.raises(CheckpointError, match="cut off"):
        Job().fit(path)
    mg.save(path, Job().net)
    with pytest.raises(CheckpointError, match="not written by fit"):
        Job().fit(path)


def longer(job):
    job.schedule.T_max = 80


def slower(job):
    job.adam.lr = 0.001


def frozen(job):
    job.net[0].requires_grad_(False)


def noisier(job):
    job.net[2].p = 0.5


def reordered(job):
    parameters = [*job.net.parameters()]
    parameters[1:3] = parameters[2], parameters[1]
    job.adam = optim.AdamW(parameters, 0.05, batch_size=10)
    job.schedule = optim.lr_scheduler.CosineAnnealingLR(job.adam, 40)


def smoothed(job):
    job.loss = functools.partial(nn.cross_entropy, label_smoothing=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (longer, "T_max of schedule 0 was 40, and is now 80"),
        (slower, "the first lr was 0.05, and is now 0.001"),
        (frozen, "requires_grad of parameter 0 was True"),
        (noisier, "p of Dropout 2 was 0.3"),
        (reordered, "parameter 1 was 0.bias"),
        (smoothed, "label_smoothing of the loss was 0.0"),
    ],
)
def test_other_settings_make_another_run(change, message, tmp_path):
    Job().fit(tmp_path / "run", 1)
    change(job := Job())
    with pytest.raises(CheckpointError, match=message):
        job.fit(tmp_path / "run")


def test_what_a_callback_has_set_is_resumed(tmp_path):
    def run(path, epochs):
        frozen(job := Job())

        def change():
            job.net[0].requires_grad_(True)
            job.net[1].eval()
            job.adam.batch_size, job.net[2].p = 22, 0.1

        return job.fit(path, epochs, callback=at_epoch(1, change))

    run(tmp_path / "run", 2)
    assert_equal(run(tmp_path / "run", 4), run(None, 4))


def test_a_start_that_failed_does_not_replace_the_next(unbroken, tmp_path):
    with pytest.raises(FloatingPointError, match="lower learning rate"):
        Job(lr=1e30).fit(tmp_path / "run")
    job = Job(seed=1)
    job.net[0].weight.data = np.full((9, 5), np.nan, np.float32)
    with pytest.raises(FloatingPointError, match="make a new model"):
        job.fit(tmp_path / "run")
    assert_equal(Job().fit(tmp_path / "run"), unbroken)


if __name__ == "__main__":
    Job().fit(sys.argv[1], callback=at_epoch(3, lambda: signal.raise_signal(signal.SIGKILL)))
