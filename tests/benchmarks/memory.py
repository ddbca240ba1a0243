"""Does `fit`'s memory stay flat over 100,000 steps, and how does it grow with ten times the data?

    python -m tests.benchmarks.memory

Each run has its own process. The data is a memory map, whose pages the system can drop at will, so
what is counted is the process's own resident memory. That needs Linux's /proc.
"""

import argparse
import multiprocessing
import re
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad import nn, optim

RULES = {
    "SGD": lambda ws: optim.SGD(ws, 0.1, batch_size=10),
    "Adam": lambda ws: optim.Adam(ws, batch_size=10),
    "GD": lambda ws: optim.GD(ws, 0.1),
}


def megabytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def train(rule, path, rows, epochs, compiled=True):
    """The memory after each epoch, and its peak, which is sampled every millisecond."""
    x, y = np.load(path, mmap_mode="r")[:rows], np.arange(rows) % 10
    net = nn.Sequential(nn.Linear(784, 30), nn.ReLU(), nn.Dropout(0.1), nn.Linear(30, 10))
    optimizer, after, peak, done = RULES[rule](net.parameters()), [], [0.0], threading.Event()

    def watch():
        while not done.wait(1e-3):
            peak[0] = max(peak[0], megabytes())

    def note(history=None):
        after.append(megabytes())

    threading.Thread(target=watch, daemon=True).start()
    if compiled:
        mg.fit(net, nn.cross_entropy, optimizer, x, y, epochs, callback=note, progress=False)
    for _ in range(0 if compiled else epochs):
        for a, b in optimizer.batches(x, y):
            optimizer.zero_grad()
            nn.cross_entropy(net(a), b).backward()
            optimizer.step()
        note()
    done.set()
    return after, max(*peak, *after)


def in_a_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(train, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--rows", type=int, default=10_000, help="an epoch has a tenth as many steps"
    )
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        np.save(path, np.random.default_rng(0).random((10 * rows, 784), np.float32))

        print(f"| MB after steps | {rows:,} | {5 * rows:,} | {10 * rows:,} |\n|---|---|---|---|")
        for rule, compiled in ("SGD", True), ("Adam", True), ("Adam", False):
            after, _ = in_a_new_process(rule, path, rows, 100, compiled)
            name = f"{rule}, {'fit' if compiled else 'an uncompiled loop'}"
            print(f"| {name} | {after[9]:.1f} | {after[49]:.1f} | {after[99]:.1f} |")

        sizes = [f"{n:,} rows ({n * 784 * 4 / 2**20:.0f} MB)" for n in (rows, 10 * rows)]
        print(f"\n| peak MB of fit | {' | '.join(sizes)} |\n|---|---|---|")
        for rule in RULES:
            small, large = (in_a_new_process(rule, path, n, 2)[1] for n in (rows, 10 * rows))
            print(f"| {rule} | {small:.1f} | {large:.1f} |")


if __name__ == "__main__":
    main()
