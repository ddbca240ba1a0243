"""An epoch of `mg.fit` on the book's network, against one `lax.scan` with its own shuffle.

    python -m tests.benchmarks.epoch --data FOLDER_OF_MNIST

The two shuffle differently, so their mean costs are checked only to within 10%. One call of `fit`
runs in a thread and pauses after each epoch, so on both sides only the first epoch compiles.
"""

import os
from functools import partial
from queue import SimpleQueue
from threading import Semaphore, Thread

from minigrad import data
from tests.benchmarks import harness, networks, workloads

LR, BATCH = 3.0, 10


def on_minigrad(case, weights, x, y):
    import minigrad as mg
    from tests.benchmarks.on_minigrad import model

    net = model(case, weights)
    sgd = mg.optim.SGD(net.parameters(), lr=LR, batch_size=BATCH)
    wanted, costs = Semaphore(0), SimpleQueue()

    def pause(history):
        costs.put(history.loss[-1])
        wanted.acquire()

    def train():
        wanted.acquire()
        try:
            mg.fit(net, mg.nn.quadratic_cost, sgd, x, y, epochs=10_000, callback=pause)
        finally:
            costs.put("fit has ended")

    def run():
        wanted.release()
        return float(costs.get())

    Thread(target=train, daemon=True).start()
    return run


def on_jax(case, weights, x, y, form):
    import jax

    from tests.benchmarks.on_jax import Operations

    loss = partial(networks.book, Operations(form), case.sizes)

    @partial(jax.jit, donate_argnums=0)
    def epoch(weights, key, x, y):
        def step(weights, batch):
            batch = (x[batch], y[batch]) if "gather each" in form else batch
            cost, grads = jax.value_and_grad(loss)(weights, *batch)
            return [w - LR * g for w, g in zip(weights, grads)], cost

        key, shuffler = jax.random.split(key)
        rows = jax.random.permutation(shuffler, len(x)).reshape(-1, BATCH)
        batches = rows if "gather each" in form else (x[rows], y[rows])
        weights, costs = jax.lax.scan(step, weights, batches)
        return weights, key, costs.mean()

    weights = [w.T.copy() if "inputs first" in form else w for w in weights]
    weights, x, y = jax.block_until_ready(jax.device_put([weights, x, y]))
    key = jax.random.key(0)

    def run():
        nonlocal weights, key
        weights, key, cost = epoch(weights, key, x, y)
        return cost

    return run


def build(case, engine, form):
    images, labels, *_ = data.load(case.sizes["data"])
    x, y = images[:50_000], data.one_hot(labels[:50_000], 10)
    weights, _ = workloads.inputs(case)
    return (
        on_jax(case, weights, x, y, form) if engine == "jax" else on_minigrad(case, weights, x, y)
    )


def forms(case, engine):
    return ["", "gather each", "gather each, inputs first"] if engine == "jax" else [""]


if __name__ == "__main__":
    parser = harness.parser(__doc__, ["minigrad", "jax"], budget=3)
    parser.add_argument("--data", default="mnist", help="a folder of IDX files, to save a download")
    options = parser.parse_args()
    source = options.data if options.data == "mnist" else os.path.abspath(options.data)
    case = workloads.case("book", "epoch", data=source)
    case = case._replace(tolerance=0.1, flops=case.flops * 50_000 // BATCH)
    harness.run(__spec__.name, [case], options, forms)
