"""Lets functions that have no dispatch protocol, such as SciPy's `logsumexp`, take tensors.

Such a function begins with `np.asarray`, which has to refuse a tensor with a gradient. So it is
given a first step that hands calls with tensors to our operation, and leaves all others as they
were. The function object itself is changed, because `from scipy.special import logsumexp` may
already have run. No module is imported for this: the change waits until the user's code does so.
"""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

from minigrad.core import holds_box

Function = Callable[..., Any]


def _forward(*args: Any, _minigrad: Function, **kwargs: Any) -> Any:
    return _minigrad(*args, **kwargs)


def _redirect(function: Any, operation: Function) -> None:
    function = inspect.unwrap(function)
    if type(function) is not FunctionType or function.__closure__:
        return  # its code cannot be exchanged, so it goes on refusing tensors
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    original.__kwdefaults__ = function.__kwdefaults__

    def dispatch(*args: Any, **kwargs: Any) -> Any:
        return (operation if holds_box((*args, *kwargs.values())) else original)(*args, **kwargs)

    vars(function)["__signature__"] = inspect.signature(function)
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_minigrad": dispatch}
    function.__code__ = _forward.__code__


class _Waiting:
    """An import hook that leaves the finding to Python, and acts once a module has been run."""

    def __init__(self) -> None:
        self.actions: dict[str, Callable[[ModuleType], None]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in self.actions else None
        if spec is None:
            return None
        run = spec.loader.exec_module

        def run_and_act(module: ModuleType) -> None:
            run(module)
            if act := self.actions.pop(module.__name__, None):
                act(module)

        spec.loader.exec_module = run_and_act
        return spec  # type: ignore[no-any-return]


_waiting = _Waiting()
sys.meta_path.insert(0, _waiting)


def intercept(module_name: str, operations: dict[str, Function]) -> None:
    """Send calls with tensors of these functions of a module to the operations beside them."""

    def act(module: ModuleType) -> None:
        for path, operation in operations.items():
            _redirect(operator.attrgetter(path)(module), operation)

    if module_name in sys.modules:
        act(sys.modules[module_name])
    else:
        _waiting.actions[module_name] = act
