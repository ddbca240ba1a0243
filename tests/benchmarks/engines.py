"""The engines, and the forms in which each peer is tried."""

from importlib import import_module

MODULES = {
    "minigrad": "on_minigrad",
    "minigrad-numpy": "on_minigrad",  # compiled, with llvmlite out of reach
    "minigrad-eager": "on_minigrad",
    "torch": "on_torch",
    "torch.compile": "on_torch",
    "jax": "on_jax",
    "autograd": "on_autograd",
}
# "inputs first" stores a weight as (inputs, outputs), where PyTorch has (outputs, inputs).
JAX_FORMS = {
    "book": ["", "inputs first", "synchronous"],
    "mlp": ["", "inputs first"],
    "cnn": ["", "window", "inputs first, window"],
    "transformer": ["", "inputs first", "built in"],
    "rnn": ["", "inputs first", "scan"],
    "pendulum": ["", "synchronous", "synchronous, unrolled"],
    "rosenbrock": ["", "synchronous"],
    "mixture": [""],
}


def forms(case, engine):
    small = case.flops < 2e7 and case.kind != "mixture"
    if engine == "jax":
        return JAX_FORMS[case.kind]
    if engine == "torch":
        return ["", *["channels last"] * (case.kind == "cnn"), *["one thread"] * small]
    if engine == "torch.compile":  # which takes minutes to unroll a long Python loop
        loops = case.kind in ("rnn", "pendulum")
        return [] if loops else ["loss", "whole step", *["whole step, one thread"] * small]
    return [""]


def build(case, engine, form):
    return import_module(f"tests.benchmarks.{MODULES[engine]}").build(case, engine, form)
