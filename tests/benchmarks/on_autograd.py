"""The workloads on HIPS autograd."""

from functools import partial
from itertools import count
from types import SimpleNamespace

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.scipy import special
from autograd.tracer import getval

from tests.benchmarks import networks, objectives, workloads
from tests.benchmarks.plain import Plain


class Operations(Plain):
    sigmoid, fold = staticmethod(special.expit), staticmethod(networks.fold)

    def relu(self, x):
        return x * (getval(x) > 0)

    def conv(self, x, w, b):
        """Patches times filters, which reaches BLAS, as autograd's own `convolve` does not."""
        k, side = w.shape[-1], x.shape[1] - w.shape[-1] + 1
        shifts = [x[:, i : i + side, j : j + side] for i in range(k) for j in range(k)]
        patches = anp.concatenate(shifts, axis=3).reshape(len(x) * side**2, -1)
        filters = anp.transpose(w, (2, 3, 1, 0)).reshape(-1, len(w))
        return (patches @ filters + b).reshape(len(x), side, side, -1)

    def softmax(self, x):
        e = anp.exp(x - getval(x).max(axis=-1, keepdims=True))
        return e / anp.sum(e, axis=-1, keepdims=True)


def build(case, engine, form):
    weights, data = workloads.inputs(case)
    if case.kind not in workloads.OPTIMIZERS:
        xp = SimpleNamespace(**vars(anp), logsumexp=lambda x, axis: special.logsumexp(x, axis=axis))
        f = partial(getattr(objectives, case.kind), xp, case.sizes)
        return partial(autograd.value_and_grad(f), *weights, *data)

    if case.kind == "cnn":
        data[0] = data[0].transpose(0, 2, 3, 1)
    optimizer, lr = workloads.OPTIMIZERS[case.kind]
    loss = partial(getattr(networks, case.kind), Operations(anp, special), case.sizes)
    both = autograd.value_and_grad(lambda weights: loss(list(weights), *data))
    state, steps = networks.start(optimizer, weights, np.zeros_like), count(1)

    def step():
        cost, grads = both([w for w, *_ in state])
        grads = [g.astype(np.float32, copy=False) for g in grads]  # some rules widen to float64
        state[:] = networks.advance(optimizer, lr, next(steps), state, grads)
        return cost

    return step
