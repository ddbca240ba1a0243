"""Two single-threaded ranks against one, and against PyTorch's DistributedDataParallel on gloo.

    python -m tests.benchmarks.ranks

All processes run on this machine, and PyTorch's talk over the loopback interface.
"""

import argparse
import atexit
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks import networks, workloads

STEPS = {"full-batch": 5, "mlp": 200}  # in a round
SINGLE_THREADED = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def on_minigrad(case, ranks, folder):
    import minigrad as mg
    from tests.benchmarks.on_minigrad import model

    weights, data = workloads.inputs(case)
    net, (name, lr) = model(case, weights), workloads.OPTIMIZERS[case.kind]
    optimizer = getattr(mg.optim, name)(net.parameters(), lr, batch_size=None)
    optimizer = mg.distributed.DataParallel(optimizer) if ranks > 1 else optimizer
    loss = mg.nn.quadratic_cost if case.kind == "book" else mg.nn.cross_entropy
    x, y = map(mg.Tensor, next(optimizer.batches(*data)))

    @mg.jit(strict=True)
    def step():
        loss(net(x), y).backward()
        optimizer.step()
        optimizer.zero_grad()

    return optimizer.team.rank, step, lambda: [w.data for w in net.parameters()]


def on_torch(case, ranks, folder):
    import torch
    from torch.nn.parallel import DistributedDataParallel

    from tests.benchmarks.on_torch import F, usual_step

    class Loss(torch.nn.Module):
        def __init__(self, weights):
            super().__init__()
            self.weights = torch.nn.ParameterList(map(torch.from_numpy, weights))

        def forward(self, x, y):
            return getattr(networks, case.kind)(F, case.sizes, list(self.weights), x, y)

    rank = int(os.environ["PMI_RANK"])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, world_size=ranks, rank=rank)
    atexit.register(torch.distributed.destroy_process_group)
    atexit.register(torch.distributed.barrier)
    weights, data = workloads.inputs(case)
    net = DistributedDataParallel(Loss(weights), gradient_as_bucket_view=True, static_graph=True)
    x, y = (torch.from_numpy(np.array_split(a, ranks)[rank]) for a in data)
    weights = list(net.parameters())
    step = usual_step(lambda _, x, y: net(x, y), weights, *workloads.OPTIMIZERS[case.kind])
    return rank, lambda: step(x, y), lambda: [w.detach().numpy() for w in weights]


def work(engine, workload, ranks, rounds, folder):
    """One process of a job. The first writes down its weights after four steps, and its times."""
    build = {"minigrad": on_minigrad, "torch": on_torch}[engine]
    rank, step, weights = build(workloads.case(workload), int(ranks), Path(folder))
    for _ in range(4):
        step()
    reached, seconds = np.concatenate([w.ravel() for w in weights()]), []
    for _ in range(int(rounds)):
        start = time.perf_counter()
        for _ in range(STEPS[workload]):
            step()
        seconds.append((time.perf_counter() - start) / STEPS[workload])
    if rank == 0:
        np.savez(Path(folder, "result.npz"), weights=reached, seconds=np.median(seconds))


def measure(engine, workload, ranks, rounds):
    launcher = [Path(sysconfig.get_path("scripts"), "mpiexec"), "-launcher", "fork"]
    with tempfile.TemporaryDirectory() as folder:
        job = [engine, workload, str(ranks), str(rounds), folder]
        program = [sys.executable, "-m", __spec__.name, "--work", *job]
        subprocess.run(
            [*launcher, "-hosts", "127.0.0.1", "-n", str(ranks), *program],
            env=os.environ | SINGLE_THREADED,
            check=True,
            timeout=900,
        )
        with np.load(Path(folder, "result.npz")) as result:
            return float(result["seconds"]), result["weights"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=15, help="of which the median is taken")
    parser.add_argument("--work", nargs=5, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(*options.work)

    print("| workload | bytes a step | 1 rank, µs | 2 ranks | gain | PyTorch DDP, 2 ranks | gain |")
    print("|---|---|---|---|---|---|---|")
    for workload in STEPS:
        jobs = ("minigrad", 1), ("minigrad", 2), ("torch", 2)
        results = [measure(engine, workload, ranks, options.rounds) for engine, ranks in jobs]
        (one, due), (two, _), (peer, _) = results
        start = np.concatenate([w.ravel() for w in workloads.inputs(workloads.case(workload))[0]])
        for job, (_, reached) in zip(jobs, results):
            if not np.linalg.norm(reached - due) < 1e-2 * np.linalg.norm(due - start):
                sys.exit(f"{job} took other steps on {workload}, so no time is given")
        print(
            f"| {workload} | {due.nbytes:,} | {one * 1e6:,.0f} | {two * 1e6:,.0f} "
            f"| {one / two:.2f} | {peer * 1e6:,.0f} | {peer / two:.2f} |"
        )


if __name__ == "__main__":
    main()
