"""What each rank runs: `mpiexec -n N python jobs.py JOB FOLDER ...`."""

import copy
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

import minigrad as mg
from minigrad import distributed, nn, optim
from minigrad.compiler import JitWarning
from minigrad.distributed import DataParallel

rng = np.random.default_rng(0)
# In batches of 5, three ranks get 2, 2 and 1 rows, and of the last batch 1, 0 and 0.
X, LABELS = rng.normal(size=(11, 4)), rng.integers(3, size=11)


def network(seed):
    mg.seed(seed)
    return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3)).double()


def flat(net, *more):
    return np.concatenate([*(w.data.ravel() for w in net.parameters()), *more])


def with_fit(rule, loss=nn.cross_entropy, data=(X, LABELS), **options):
    def train(net, wrap):
        optimizer = wrap(rule(net.parameters()))
        history = mg.fit(net, loss, optimizer, *data, epochs=2, validation=(X, LABELS), **options)
        return flat(net, history.loss, history.val_loss, *history.gradient_norms.values())

    return train


def by_hand(net, wrap):
    net.spare = nn.Parameter(np.ones(2))  # no rank uses it, so even weight decay leaves it
    sgd = wrap(optim.SGD(net.parameters(), 0.5, 0.9, weight_decay=0.1, batch_size=5))

    @mg.jit(strict=True)
    def step(x, y):
        sgd.zero_grad()
        nn.cross_entropy(net(x), y).backward()
        optim.clip_grad_norm_(sgd.parameters, 0.3)
        sgd.step()

    for _ in range(2):
        for x, y in sgd.batches(X, LABELS):
            step(x, y)
        sgd.lr /= 2
    assert net.spare.data.tolist() == [1, 1] and step.compiled.traces <= 4
    return flat(net)


def with_a_branch(net, wrap):
    """Only the rank that has the last row uses the parameter `rare`."""
    net.rare = nn.Parameter(np.ones(3))
    gd = wrap(optim.GD(net.parameters(), 0.5))
    for x, y, last in gd.batches(X, LABELS, np.arange(11) == 10):
        scores = net(x) + last[:, None] * net.rare if last.any() else net(x)
        nn.cross_entropy(scores, y).backward()
        gd.step()
    return flat(net)


def with_two_optimizers(net, wrap):
    first = wrap(optim.SGD(net[0].parameters(), 0.5, batch_size=5))
    net, first, second = copy.deepcopy((net, first, wrap(optim.SGD(net[2].parameters(), 0.5))))
    for x, y in first.batches(X, LABELS):
        net.zero_grad()
        nn.cross_entropy(net(x), y).backward()
        first.step()
        second.step()
    second.batch_size = 4  # and now each has a batch of its own
    batches = [next(optimizer.batches(X, LABELS)) for optimizer in (first, second)]
    for optimizer, (x, y) in zip((first, second), batches):
        net.zero_grad()
        nn.cross_entropy(net(x), y).backward()
        optimizer.step()
    return flat(net)


def weighed_and_clipped(net, wrap):
    loss, descent = nn.CrossEntropyLoss([1.0, 9.0, 2.0]), wrap(gd(net.parameters()))
    for x, y in descent.batches(X, IGNORING):
        loss(net(x), y).backward()
        if isinstance(descent, DataParallel):
            descent.weigh(nn.loss_weight(loss, y))
        optim.clip_grad_value_(net.parameters(), 0.1)
        descent.step()
    return flat(net)


def adam(parameters):
    return optim.Adam(parameters, 0.05, batch_size=5, max_grad_norm=0.5)


def gd(parameters):
    return optim.GD(parameters, 0.1)


IGNORING = np.where(np.arange(11) < 4, -100, LABELS)
WAYS = {
    "adam": with_fit(adam, gradient_norms=True),
    "weighted gd": with_fit(gd, nn.CrossEntropyLoss([1.0, 3.0, 0.5]), (X, IGNORING), chunk_size=3),
    "sum": with_fit(gd, nn.CrossEntropyLoss(reduction="sum")),
    "batches": with_fit(adam, data=([(X[:9], LABELS[:9]), (X[9:], LABELS[9:])],)),
    "by hand": by_hand,
    "branch": with_a_branch,
    "two optimizers": with_two_optimizers,
    "weighed and clipped": weighed_and_clipped,
}


def agree(folder):
    unseeded = flat(nn.Linear(2, 2))
    rank = distributed.rank()
    subprocess.run([sys.executable, "-c", "import minigrad.distributed"], check=True)  # no rank
    found = {name: train(network(seed=rank), DataParallel) for name, train in WAYS.items()}
    np.savez(
        folder / f"rank-{rank}.npz", **found, unseeded=unseeded, draws=mg.random.uniform(size=4)
    )
    mg.save(folder / f"saved-by-{rank}", network(0))
    print(f"rank {rank} of {distributed.size()} prints")
    threads = [pool["num_threads"] for pool in threadpool_info()]
    np.save(folder / f"threads-{rank}.npy", [*threads, int(os.environ.get("OMP_NUM_THREADS", 1))])

    def refuses(action, words):
        try:
            action()
        except (RuntimeError, ValueError) as error:
            assert words in str(error)
        else:
            assert distributed.size() == 1

    net = network(0)
    shared = DataParallel(adam(net.parameters()))
    refuses(lambda: list(shared.batches(X)) and shared.step(), "step(weight=")
    follower = DataParallel(gd(net.parameters()))
    for x, y in shared.batches(X, LABELS):
        nn.cross_entropy(net(x), y).backward()
    refuses(follower.step, "step(weight=")
    follower.zero_grad()
    follower.step()
    root = lambda a, y: np.sqrt(nn.cross_entropy(a, y))  # noqa: E731
    refuses(lambda: mg.fit(net, root, shared, X, LABELS), "denominator")
    weighted, rare = nn.CrossEntropyLoss([1.0, 1.0, 30.0]), np.where(np.arange(11) == 3, 2, 0)
    refuses(lambda: mg.fit(net, lambda a, y: weighted(a, y), shared, X, rare), "denominator")
    refuses(
        lambda: [next(shared.batches(X)), shared.weight(), shared.step(weight=2)], "before clipping"
    )


def with_other_rows(folder, form):
    net, rows = network(0), (np.roll(X, distributed.rank(), 0), np.roll(LABELS, distributed.rank()))
    data = rows if form == "table" else [[rows]]
    mg.fit(net, nn.cross_entropy, DataParallel(adam(net.parameters())), *data)


def mapped(folder):
    """Each rank's file has NaN wherever that rank has no business to look while training."""
    rank, x = distributed.rank(), np.tile(X, (100, 1))
    mine = np.array_split(np.arange(len(x)), distributed.size())[rank]
    rows = np.lib.format.open_memmap(folder / f"rows-{rank}.npy", "w+", x.dtype, x.shape)
    rows[:] = np.nan
    rows[mine] = x[mine]
    net = network(0)
    mg.fit(net, nn.cross_entropy, DataParallel(gd(net.parameters())), rows, np.tile(LABELS, 100), 2)
    np.save(folder / f"mapped-{rank}.npy", flat(net))


def without_data(folder):
    if os.environ["PMI_RANK"] == "1":
        np.load(folder / "absent.npy")
    DataParallel(gd(network(0).parameters()))


FAILURES = {
    "exception": lambda: 1 / 0,
    "exit": lambda: sys.exit(0),
    "kill": lambda: signal.raise_signal(signal.SIGKILL),
}


def resumable(folder, failure=None, wrap=DataParallel):
    net = network(0)
    optimizer = wrap(adam(net.parameters()))

    def fail(history):
        if failure and len(history.loss) == 3 and optimizer.team.rank == 1:
            FAILURES[failure]()

    history = mg.fit(
        net, nn.cross_entropy, optimizer, X, LABELS, 5, checkpoint=folder / "run", callback=fail
    )
    if optimizer.team.rank == 0:
        np.save(folder / "end.npy", flat(net, history.loss))


if __name__ == "__main__":
    warnings.simplefilter("error", JitWarning)
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
