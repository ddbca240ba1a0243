"""Gradients and the other transforms, from NumPy to NumPy: python -m tests.benchmarks.transforms

Eager minigrad is to be set against autograd, and compiled minigrad against JAX:

    python -m tests.benchmarks.transforms grad --engines minigrad-eager autograd
    python -m tests.benchmarks.transforms hessian --engines minigrad jax
"""

from functools import partial

import numpy as np

from tests.benchmarks import harness, objectives


def rosenbrock(xp, x):
    return objectives.rosenbrock(xp, {}, x)


def waves(xp, x):
    return xp.sum(xp.sin(x) * xp.exp(-(x**2)) + xp.log1p(x**2))


def regression(xp, w, features):
    return xp.mean(xp.logaddexp(0, features @ w)) + 0.1 * xp.sum(w**2)


def diffusion(xp, u):
    for _ in range(20):
        u = u + 0.1 * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1))
    return xp.sum(u**4)


def process(xp, times):
    """The negative log-likelihood of a Gaussian process."""
    covariance = xp.exp(-((times[:, None] - times) ** 2)) + np.eye(len(times))
    return xp.sum(xp.linalg.solve(covariance, times) * times) + xp.linalg.slogdet(covariance)[1]


def layer(xp, w, features):
    return xp.tanh(features @ w)


def transformed(name, library, f):
    """A transform of `f(x, *data)`, as a function of the same arguments. `x` is the vector too."""

    def at(data):
        return lambda x: f(x, *data)

    grad = library.grad
    return {
        "grad": lambda: grad(f),
        "closure": lambda: grad(f),
        "hessian": lambda: library.hessian(f),
        "jacobian": lambda: library.jacobian(f),
        "jvp": lambda: lambda x, *data: library.jvp(at(data), (x,), (x,))[1],
        "vjp": lambda: lambda x, *data: library.vjp(at(data), x)[1](data[0][:, 0])[0],
        "hvp": lambda: lambda x: library.jvp(grad(f), (x,), (x,))[1],
        "vmap": lambda: library.vmap(grad(f), in_axes=(None, 0)),
        "checkpoint": lambda: grad(library.checkpoint(f)),
    }[name]()


# A transform, a function, and its numbers of variables. Functions of data get twice as many rows.
CASES = [
    ("grad", rosenbrock, [10, 1_000_000]),
    ("grad", waves, [10, 1_000_000]),
    ("grad", regression, [10, 1000]),
    ("grad", diffusion, [10, 100_000]),
    ("grad", process, [10, 500]),
    ("closure", regression, [10, 1000]),  # the gradient of a function that has captured its data
    ("hessian", rosenbrock, [10, 300]),
    ("hessian", regression, [10, 300]),
    ("jacobian", layer, [10, 300]),
    ("jvp", layer, [10, 1000]),
    ("vjp", layer, [10, 1000]),
    ("hvp", rosenbrock, [10, 1_000_000]),
    ("vmap", regression, [10, 1000]),
    ("checkpoint", diffusion, [10, 100_000]),
]


def build(case, engine, form):
    rng, n = np.random.default_rng(0), case.sizes["variables"]
    f = globals()[case.sizes["function"]]
    x = rng.uniform(-1, 1, n)
    data = [rng.normal(size=(2 * n, n)) / n**0.5] if f in (regression, layer) else []
    if case.kind == "closure":
        f, data = partial(f, features=data[0]), []
    if engine == "autograd":
        import autograd
        import autograd.numpy

        return partial(transformed(case.kind, autograd, partial(f, autograd.numpy)), x, *data)
    if engine == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        compiled = jax.jit(transformed(case.kind, jax, partial(f, jax.numpy)))
        data = jax.device_put(data)
        return lambda: np.asarray(compiled(x, *data))

    import minigrad as mg

    step = transformed(case.kind, mg, partial(f, np))
    return partial(mg.jit(step) if engine == "minigrad" else step, x, *map(mg.Tensor, data))


def forms(case, engine):
    in_autograd = case.kind in ("grad", "closure", "hessian", "jacobian")
    return [""] if in_autograd or engine != "autograd" else []


if __name__ == "__main__":
    cases = [
        harness.Case(
            f"{name} {f.__name__} {n:,}", name, {"function": f.__name__, "variables": n}, 1e-9
        )
        for name, f, sizes in CASES
        for n in sizes
    ]
    parser = harness.parser(__doc__, ["minigrad", "minigrad-eager", "jax", "autograd"], budget=0.3)
    harness.run(__spec__.name, cases, parser.parse_args(), forms)
