"""The modules that a model and its loss use, and running them so that they keep no mark of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from minigrad import random
from minigrad.compiler.source import exchange_hook, is_users
from minigrad.core import Watcher, switch_mode
from minigrad.nn import Module
from minigrad.tensor import Tensor, detached


def below(roots: Iterable[Module]) -> list[Module]:
    """Some modules, and all that they hold."""
    return [module for root in roots for module in root.modules()]


def _modes(roots: Iterable[Module]) -> list[tuple[Module, bool]]:
    return [(module, module.training) for module in below(roots)]


def _restore(modes: list[tuple[Module, bool]]) -> None:
    for module, mode in modes:
        if module.training != mode:
            module.train(mode)  # one of the user's may do more than set the flags
            module.training = mode


@contextmanager
def modes_kept(*roots: Module) -> Iterator[None]:
    """A block after which each module is back in the mode, training or not, that it was in."""
    modes = _modes(roots)
    try:
        yield
    finally:
        _restore(modes)


@contextmanager
def training(root: Module) -> Iterator[None]:
    """A block in training mode. In a model that is so already, a part in eval mode stays there."""
    with modes_kept(root):
        held = _modes(part for part in root.modules() if root.training and not part.training)
        root.train()
        _restore(held)
        yield


@contextmanager
def unmarked(*roots: Module) -> Iterator[None]:
    """A block that leaves the buffers and the random numbers as they were."""
    state = random.get_state()
    buffers = {buffer: detached(buffer) for root in roots for buffer in root.buffers()}
    places = [  # a buffer may be changed, or replaced
        (vars(module), name, x)
        for module in below(roots)
        for name, x in vars(module).items()
        if isinstance(x, Tensor) and x in buffers
    ]
    try:
        yield
    finally:
        random.set_state(state)
        for buffer, value in buffers.items():
            buffer.assign(value)
        for attributes, name, buffer in places:
            attributes[name] = buffer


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
    modes = _modes([root])
    yield
    if not root.training:
        _restore(modes)


def modules_used(run: Callable[[], None], *known: Module) -> tuple[Module, ...]:
    """The outermost modules that take part in a call and outlive it. It leaves no mark on them.

    A model may be any function, such as `lambda x: net(x / 255)`, which does not show its modules.
    """
    seen: WeakValueDictionary[int, Module] = WeakValueDictionary()

    def note(module: Module) -> None:
        if id(module) not in seen:
            seen.update({id(part): part for part in module.modules()})
            stack.enter_context(unmarked(module))

    def hook(frame: FrameType, event: str, _: Any) -> None:
        if event != "call" or not (code := frame.f_code).co_argcount:
            return
        if code.co_name == "forward" or (is_users(frame) and code.co_name != "__init__"):
            first = frame.f_locals.get(code.co_varnames[0])
            if isinstance(first, Module):
                note(first)

    # Under a watcher, a compiled function runs its Python.
    with unmarked(), ExitStack() as stack, switch_mode(watcher=Watcher()):
        for module in known:
            note(module)
        previous = exchange_hook(hook)
        try:
            run()
        finally:
            exchange_hook(previous)
    roots, inside = [], set[int]()
    for module in list(seen.values()):
        if id(module) not in inside:
            roots.append(module)
            inside.update(map(id, module.modules()))
    return tuple(roots)
