"""`jit`: try each replay, trace when none applies, and give up when tracing does not pay."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from minigrad.compiler.recording import Recording, can_trace
from minigrad.compiler.replay import MISS, Replay
from minigrad.compiler.source import Place, users_line
from minigrad.core import mode
from minigrad.transforms.trees import flatten

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE = 16  # traces in a row that no replay repays
CAPACITY = 64  # replays kept for one function
_NUMPY_ADVICE = (
    " Write mg.asarray(x), np.stack([a, b]), np.zeros_like(x) for an array to fill in, or"
    " mg.Tensor(table)[i] for a look-up."
)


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
        self.floats = False  # are Python floats inputs? At first they are compiled in
        self.types: set[Any] = set()  # that the function made while they were
        self.latest: Callable[..., Any] = lambda args, kwargs: MISS
        self.repaid = False
        self.derived: dict[Any, Callable[..., Any]] = {}

    def __str__(self) -> str:
        """The programs, each followed by the native kernels that it became."""
        parts = ["\n".join([str(r.program), *r.kernels]) for r in self.replays]
        parts += [str(vars(g)["compiled"]) for g in self.derived.values()]
        return "\n\n".join(parts) or "nothing is compiled"

    def derive(self, transform: Callable[..., Any], *options: Any) -> Callable[..., Any]:
        """`jit(transform(f))`. It is kept, so that `grad(g)(x)` in a loop compiles once."""
        if (key := (transform, repr(options))) not in self.derived:
            positional, named = copy.deepcopy(options)
            self.derived[key] = jit(transform(self.f, *positional, **named), strict=self.strict)
        return self.derived[key]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The slow way, for a call that the latest replay has missed."""
        _, trace, watcher = mode.get()
        if trace or watcher:
            return self.f(*args, **kwargs)
        for replay in self.replays[1:]:
            if (result := _attempt(replay, args, kwargs)) is not MISS:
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
        with contextlib.closing(Recording(self.f, (args, kwargs), self.floats)) as recording:
            try:
                result = recording.call()
            except Exception:
                if not recording.can_undo:
                    raise
                recording.undo()
            else:
                return self._learn(recording, args, kwargs, result)
        result = self.f(*args, **kwargs)  # this raises as well, unless a stand-in was to blame
        self._fail(recording)
        return result

    def _learn(self, recording: Recording, args: Any, kwargs: Any, result: Any) -> Any:
        self.traces += 1
        self.credit, self.repaid = PATIENCE if self.repaid else self.credit - 1, False
        trace, floats = recording.trace, self.floats
        if floats and not trace.failure and not _types(recording) <= self.types:
            trace.failure = "a Python float's type", None
            trace.doubts.append(trace.failure)
        if trace.failure:
            self._fail(recording)
            if not (trace.doubts and recording.can_undo):
                return result
            recording.undo()
            return self.call(args, kwargs) if floats else self.f(*args, **kwargs)
        if self.credit <= 0:
            self._give_up(
                "new shapes or Python values at every call (pass numbers as arrays)", None
            )
            return result
        if recording.arguments.has_floats and not self.types:
            self.floats, self.types = True, _types(recording)
        self._promote(replay := recording.replay())
        if not (recording.can_undo and (trace.writes or replay.is_native)):
            return result

        # The traced call rounded as NumPy does. If the replay does it again, a run gives the same
        # bits wherever it happens to trace, as it does after a checkpoint.
        recording.undo()
        again = _attempt(replay, args, kwargs)
        return self.f(*args, **kwargs) if again is MISS else again  # rounding may tip a check

    def _fail(self, recording: Recording) -> None:
        settles = recording.settling and self.credit > PATIENCE - 2
        if self.floats:  # perhaps they are to blame; compile them in again
            self.floats = False
        elif recording.trace.failure and not (
            settles or (recording.observer.transient and self.credit > 0)
        ):
            self._give_up(*recording.trace.failure)

    def _give_up(self, reason: str, place: Place | None) -> None:
        code = getattr(inspect.unwrap(self.f), "__code__", None)
        own = (code.co_filename, code.co_firstlineno) if code else users_line()
        file, line = place = place or own or ("<unknown>", 0)
        self.failure = reason, place
        name = getattr(self.f, "__name__", type(self.f).__name__)
        message = f"jit cannot replay {name}, because of {reason} at {file}, line {line}."
        message += _NUMPY_ADVICE * ("NumPy array" in reason)
        if self.strict:
            raise JitError(message)
        warnings.warn_explicit(f"{message} It runs uncompiled.", JitWarning, file, line)


def _attempt(replay: Replay, args: Any, kwargs: Any) -> Any:
    try:
        return replay.run(args, kwargs)
    except Exception:  # nothing has changed, and if the error is real, the function will raise it
        return MISS


def _types(recording: Recording) -> set[Any]:
    """The dtypes that a call made. They must not depend on how its floats were traced."""
    made = [op.out for op in recording.trace.ops if op.out.shape and op.out.dtype.kind != "b"]
    results = [x for x in recording.assembler.outputs if x.shape or x.dtype.char not in "?d"]
    return {tuple(x.dtype for x in results), *(x.dtype for x in made)}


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
        except Exception:  # as in `_attempt`, whose call would cost a tenth of a small program
            result = MISS
        if result is MISS:
            return state.call(args, kwargs)
        state.repaid = True
        return result

    function.compiled = state  # type: ignore[attr-defined]
    return cast(F, function)
