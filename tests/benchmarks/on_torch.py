"""The workloads on PyTorch: eager, with the loss compiled, or with the whole step compiled."""

from functools import partial

import torch
from torch.nn import functional

from tests.benchmarks import networks, objectives, workloads


class F:
    linear, conv, embedding = functional.linear, functional.conv2d, functional.embedding
    sigmoid, tanh, relu, gelu = torch.sigmoid, torch.tanh, torch.relu, functional.gelu
    cross_entropy, fold = functional.cross_entropy, networks.fold

    def squared_error(a, y):
        return functional.mse_loss(a, y, reduction="sum")

    def max_pool(x):
        return functional.max_pool2d(x, 2)

    def flatten(x):
        return x.flatten(1)

    def layer_norm(x, w, b):
        return functional.layer_norm(x, w.shape, w, b)

    def attention(qkv):
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


def usual_step(loss, weights, optimizer, lr):
    weights = [w.requires_grad_() for w in weights]
    optimizer = getattr(torch.optim, optimizer)(weights, lr=lr, fused=True)

    def step(x, y):
        optimizer.zero_grad()
        cost = loss(weights, x, y)
        cost.backward()
        optimizer.step()
        return cost

    return step


def whole_step(loss, weights, optimizer, lr):
    """One graph from the data to the update in place, which `backward()` would cut in two."""
    state, t = networks.start(optimizer, weights, torch.zeros_like), torch.zeros(())

    @torch.compile(fullgraph=True)
    def step(x, y):
        grads, cost = torch.func.grad_and_value(loss)(weights, x, y)
        count = t.add_(1) if optimizer == "Adam" else None
        for olds, news in zip(state, networks.advance(optimizer, lr, count, state, grads)):
            for old, new in zip(olds, news):
                old.copy_(new)
        return cost

    return step


def value_and_grad(f, whole):
    """From NumPy to NumPy."""
    both = torch.compile(torch.func.grad_and_value(f), fullgraph=True) if whole else None

    def step(p, *data):
        if whole:
            gradient, value = both(torch.from_numpy(p), *data)
        else:
            p = torch.from_numpy(p).requires_grad_()
            value = f(p, *data)
            (gradient,) = torch.autograd.grad(value, p)
        return value.item(), gradient.numpy()

    return step


def build(case, engine, form):
    weights, data = workloads.inputs(case)
    data, whole = [torch.from_numpy(x) for x in data], "whole step" in form
    if "one thread" in form:
        torch.set_num_threads(1)
    trains, sizes = case.kind in workloads.OPTIMIZERS, case.sizes
    f, library = getattr(networks if trains else objectives, case.kind), F if trains else torch

    def loss(*args):
        return f(library, sizes, *args)

    if engine == "torch.compile" and not whole:
        loss = torch.compile(loss, fullgraph=True)
    if not trains:
        return partial(value_and_grad(loss, whole), *weights, *data)

    def laid_out(x):
        last = "channels last" in form and x.ndim == 4
        return x.to(memory_format=torch.channels_last) if last else x

    weights = [laid_out(torch.from_numpy(w)) for w in weights]
    step = (whole_step if whole else usual_step)(loss, weights, *workloads.OPTIMIZERS[case.kind])
    return partial(step, *map(laid_out, data))
