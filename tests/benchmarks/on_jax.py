"""The workloads on JAX: the whole step under `jax.jit`, with its state donated."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.benchmarks import networks, objectives, workloads
from tests.benchmarks.plain import Plain


class Operations(Plain):
    """JAX's own operations where it has them. Images have their channels last, as XLA prefers."""

    sigmoid, relu = staticmethod(jax.nn.sigmoid), staticmethod(jax.nn.relu)

    def __init__(self, form):
        super().__init__(jnp, jax.scipy.special)
        self.form = form

    def linear(self, x, w, b=None):
        return super().linear(x, w.T if "inputs first" in self.form else w, b)

    def conv(self, x, w, b):
        layouts = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=layouts) + b

    def max_pool(self, x):
        if "window" in self.form:
            return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return super().max_pool(x)

    def attention(self, qkv):
        if "built in" in self.form:
            return jax.nn.dot_product_attention(*jnp.unstack(qkv, axis=2), is_causal=True)
        return super().attention(qkv)

    def softmax(self, x):
        return jax.nn.softmax(x)

    def fold(self, cell, h, xs):
        if "scan" in self.form:
            return lax.scan(lambda h, x: (cell(h, x), None), h, xs)[0]
        return networks.fold(cell, h, xs)


def pendulum(unroll, xp, sizes, p):
    def swing(state, _):
        return objectives.swing(xp, *state, p[2], p[3]), None

    return objectives.miss(*lax.scan(swing, (p[0], p[1]), length=sizes["steps"], unroll=unroll)[0])


def gradient_step(case, form, p, data):
    xp = SimpleNamespace(**vars(jnp), logsumexp=jax.nn.logsumexp)
    f = getattr(objectives, case.kind)
    if case.kind == "pendulum":
        f = partial(pendulum, 8 if "unrolled" in form else 1)
    both = jax.jit(jax.value_and_grad(partial(f, xp, case.sizes)))
    data = jax.block_until_ready(jax.device_put(data))

    def step():
        value, gradient = both(p, *data)
        return np.asarray(value), np.asarray(gradient)

    return step


def training_step(case, form, weights, data):
    optimizer, lr = workloads.OPTIMIZERS[case.kind]
    loss = partial(getattr(networks, case.kind), Operations(form), case.sizes)
    if case.kind == "cnn":
        weights = [w.transpose(2, 3, 1, 0) if w.ndim == 4 else w for w in weights]
        data = [data[0].transpose(0, 2, 3, 1), data[1]]
    if "inputs first" in form:
        tables = 2 * (case.kind == "transformer")
        weights[tables:] = [w.T if w.ndim == 2 else w for w in weights[tables:]]

    @partial(jax.jit, donate_argnums=(0, 1))
    def advance(state, t, x, y):
        cost, grads = jax.value_and_grad(loss)([w for w, *_ in state], x, y)
        t = None if t is None else t + 1
        return networks.advance(optimizer, lr, t, state, grads), t, cost

    state = networks.start(optimizer, [jnp.array(w) for w in weights], jnp.zeros_like)
    t = jnp.zeros((), jnp.float32) if optimizer == "Adam" else None
    state, (x, y) = jax.block_until_ready([state, jax.device_put(data)])

    def step():
        nonlocal state, t
        state, t, cost = advance(state, t, x, y)
        return cost

    return step


def build(case, engine, form):
    jax.config.update("jax_enable_x64", case.kind not in workloads.OPTIMIZERS)
    jax.config.update("jax_cpu_enable_async_dispatch", "synchronous" not in form)
    weights, data = workloads.inputs(case)
    if case.kind in workloads.OPTIMIZERS:
        return training_step(case, form, weights, data)
    return gradient_step(case, form, *weights, data)
