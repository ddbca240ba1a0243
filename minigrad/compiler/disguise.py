"""Make stand-ins answer `isinstance`, `type` and `hasattr` as the arrays that they stand for.

While a call is traced, the user's modules that ask get their own versions of those three, which
differ from the built-in ones for stand-ins alone.
"""

from __future__ import annotations

import threading
from collections import Counter
from typing import Any

from minigrad.core import Box


def _real(x: Any) -> Any:
    return x.level.real(x) if isinstance(x, Box) and x.level.rank < 0 else x  # type: ignore[attr-defined]


class _Asking(type):
    def __call__(cls, *args: Any, **options: Any) -> Any:
        kind = type(_real(args[0])) if len(args) == 1 else type(*args, **options)
        return cls if kind is type else kind

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, type)


class _Type(type, metaclass=_Asking):
    """`type`, for calls and for `isinstance`."""


SHADOWS: dict[str, Any] = {
    "isinstance": lambda x, kinds: isinstance(_real(x), kinds),
    "hasattr": lambda x, name: hasattr(_real(x), name),
    "type": _Type,
}
_wearers: Counter[tuple[int, str]] = Counter()  # several threads may be tracing one module
_lock = threading.Lock()


class Disguise:
    def __init__(self) -> None:
        self.worn: list[tuple[dict[str, Any], str]] = []

    def put_on(self, scope: dict[str, Any], names: Any) -> None:
        with _lock:
            for name in SHADOWS.keys() & names:
                if scope.setdefault(name, SHADOWS[name]) is SHADOWS[name]:
                    _wearers[id(scope), name] += 1
                    self.worn.append((scope, name))

    def take_off(self) -> None:
        with _lock:
            for scope, name in self.worn:
                _wearers[id(scope), name] -= 1
                if not _wearers[id(scope), name]:
                    del scope[name], _wearers[id(scope), name]
