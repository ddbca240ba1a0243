"""The modules that a model and its loss use, and running them so that they keep no mark of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

from minigrad import random
from minigrad.compiler.source import exchange_hook
from minigrad.core import switch_mode
from minigrad.nn import Module
from minigrad.tensor import detached


def below(roots: Iterable[Module]) -> list[Module]:
    """Some modules, and all that they hold."""
    return [module for root in roots for module in root.modules()]


@contextmanager
def modes_kept(*roots: Module) -> Iterator[None]:
    """A block after which each module is back in the mode, training or not, that it was in."""
    modes = [(module, module.training) for module in below(roots)]
    try:
        yield
    finally:
        _restore(roots, modes)


def _restore(roots: Sequence[Module], modes: list[tuple[Module, bool]]) -> None:
    for module, training in modes:
        if module.training != training and any(module is root for root in roots):
            module.train(training)  # one of the user's may do more than set the flags
        module.training = training


@contextmanager
def unmarked(*roots: Module) -> Iterator[None]:
    """A block that leaves the buffers and the random numbers as they were."""
    state = random.get_state()
    buffers = [(buffer, detached(buffer)) for root in roots for buffer in root.buffers()]
    try:
        yield
    finally:
        random.set_state(state)
        for buffer, value in buffers:
            buffer.assign(value)


@contextmanager
def evaluating(*roots: Module) -> Iterator[None]:
    """A block in eval mode, which leaves no mark."""
    with unmarked(*roots), modes_kept(*roots):
        for root in roots:
            root.eval()
        yield


@contextmanager
def holding_modes(root: Module) -> Iterator[None]:
    """A block in which a callback may change any part's mode, or call `eval()` and leave it so."""
    modes = [(module, module.training) for module in root.modules()]
    yield
    if not root.training:
        _restore([root], modes)


class _Onlooker:
    """A watcher that does nothing. Under one, a compiled function runs its Python."""

    def forward(self, *_: Any) -> None: ...

    def backward(self, *_: Any) -> None: ...


@contextmanager
def noting_modules(*known: Module) -> Iterator[list[Module]]:
    """A block that lists the outermost modules that run in it, and leaves no mark on them.

    A model may be any function, such as `lambda x: net(x / 255)`, which does not show its modules.
    """
    roots: list[Module] = []
    seen: set[int] = set()

    def note(module: Module) -> None:
        if id(module) not in seen:
            roots.append(module)
            seen.update(map(id, module.modules()))
            stack.enter_context(unmarked(module))

    def hook(frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        is_method = event == "call" and code.co_argcount and not code.co_name.startswith("__")
        owner = is_method and frame.f_locals.get(code.co_varnames[0])
        if isinstance(owner, Module):
            note(owner)

    with ExitStack() as stack, switch_mode(watcher=_Onlooker()):
        for module in known:
            note(module)
        previous = exchange_hook(hook)
        try:
            yield roots
        finally:
            exchange_hook(previous)
