"""`jit`: try each replay in turn, trace when none applies, and give up when tracing does not pay."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numpy as np

from minigrad.compiler.recording import MISS, Recording, Replay, can_trace
from minigrad.compiler.source import Place, users_line
from minigrad.core import mode
from minigrad.transforms.trees import flatten

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE = 16  # traces in a row that no replay repays
CAPACITY = 64  # replays kept for one function


class JitWarning(UserWarning):
    """A function runs uncompiled. Its results are right, but it is no faster."""


class JitError(RuntimeError):
    """A function cannot be compiled, and `strict=True` was given."""


class Compiled:
    """What one `jit` function has learnt. It is that function's attribute `compiled`."""

    def __init__(self, f: Callable[..., Any], strict: bool) -> None:
        self.f, self.strict = f, strict
        self.replays: list[Replay] = []  # the one used last comes first
        self.traces = 0
        self.credit = PATIENCE
        self.failure: tuple[str, Place] | None = None
        self.floats: bool | None = None  # may Python floats vary as float64? None: not known
        self.latest: Callable[..., Any] = lambda args, kwargs: MISS
        self.repaid = False

    def __str__(self) -> str:
        """The programs, each followed by the native kernels that it became."""
        parts = ["\n".join([str(r.program), *r.kernels]) for r in self.replays]
        return "\n\n".join(parts) or "nothing is compiled"

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The slow way, for a call that the latest replay has missed."""
        _, trace, watcher = mode.get()
        if trace or watcher:
            return self.f(*args, **kwargs)
        for replay in self.replays[1:]:
            try:
                result = replay.run(args, kwargs)
            except Exception:
                continue
            if result is not MISS:
                self._promote(replay)
                self.repaid = True
                return result
        if self.failure and self.strict:
            self._give_up(*self.failure)
        if self.failure or not can_trace(flatten((args, kwargs))[0]):
            return self.f(*args, **kwargs)
        return self._trace(args, kwargs)

    def _promote(self, replay: Replay) -> None:
        self.replays = [replay, *(r for r in self.replays if r is not replay)][:CAPACITY]
        self.latest = replay.run

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        recording = Recording(self.f, (args, kwargs), bool(self.floats))
        result = recording.call()
        self.traces += 1
        self.credit, self.repaid = PATIENCE if self.repaid else self.credit - 1, False
        if failure := recording.trace.failure:
            passing = recording.settling and self.credit > PATIENCE - 2
            if self.floats:  # perhaps the floats are to blame; compile them in again
                self.floats = False
            elif not (passing or (recording.observer.transient and self.credit > 0)):
                self._give_up(*failure)
        elif self.credit <= 0:
            self._give_up(
                "new shapes or Python values at every call; pass changing numbers as arrays", None
            )
        else:
            self._promote(replay := recording.replay())
            result = recording.redo(replay, (args, kwargs), result)
            if self.floats is None and recording.arguments.has_floats:
                self.floats = _is_all_double(recording)
        return result

    def _give_up(self, reason: str, place: Place | None) -> None:
        code = getattr(inspect.unwrap(self.f), "__code__", None)
        file, line = (
            place or (code and (code.co_filename, code.co_firstlineno)) or users_line() or ("", 0)
        )
        self.failure = reason, (file, line)
        name = getattr(self.f, "__name__", type(self.f).__name__)
        message = f"jit cannot replay {name}, because of {reason} ({file}, line {line})"
        if self.strict:
            raise JitError(message)
        warnings.warn_explicit(f"{message}. It runs uncompiled.", JitWarning, file, line)


def _is_all_double(recording: Recording) -> bool:
    """Where no narrower float occurs, a Python float and a float64 promote alike."""
    values = [*recording.outputs, *(x for op in recording.trace.ops for x in (*op.args, op.out))]
    return all(x.dtype.kind not in "fc" or x.dtype in (np.float64, np.complex128) for x in values)


@overload
def jit(f: F, *, strict: bool = False) -> F: ...
@overload
def jit(*, strict: bool = False) -> Callable[[F], F]: ...
def jit(f: F | None = None, *, strict: bool = False) -> F | Callable[[F], F]:
    """Compile a function of arrays, or a whole training step. It does what `f` does, faster.

    Tensors that `f` reads and assigns are found by themselves, and a change to anything else that
    it reads is seen at the next call. `print(g.compiled)` shows what `g = jit(f)` has become.

    Args:
        strict: raise `JitError` for what cannot be replayed, where the default is to warn once and
            run uncompiled.
    """
    if f is None:
        return lambda f: jit(f, strict=strict)
    state = Compiled(f, strict)

    @functools.wraps(f, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            result = state.latest(args, kwargs)
        except Exception:  # nothing has changed yet, and if the error is real, `f` will raise it
            result = MISS
        if result is MISS:
            return state.call(args, kwargs)
        state.repaid = True
        return result

    function.compiled = state  # type: ignore[attr-defined]
    return cast(F, function)
