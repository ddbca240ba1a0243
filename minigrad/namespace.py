"""NumPy's names under `mg`, found on first use: `mg.abs`, `mg.linalg.solve`, `mg.pi`."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.core import OPERATIONS, OVERRIDES, hints

_CONSTANTS = {
    *("e", "inf", "nan", "newaxis", "pi", "bool", "complex64", "complex128"),
    *("float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8"),
}


class Namespace:
    """The operations that mirror one of NumPy's modules."""

    def __init__(self, module: str = "") -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        path = f"{self._module}.{name}".lstrip(".")
        if path in OPERATIONS:
            return OPERATIONS[path]
        # An alias such as np.abs is the same object as the function that was registered.
        function = self._numpy_names().get(name)
        if callable(function) and function in OVERRIDES:
            return OVERRIDES[function]
        if path in _CONSTANTS:
            return function
        hints.missing("module 'minigrad'", path, hints.PACKAGE)

    def __dir__(self) -> list[str]:
        own = {path.rpartition(".")[2] for path in OPERATIONS}
        names = own | self._numpy_names().keys()
        return sorted(name for name in names if name[0] != "_" and hasattr(self, name))

    def _numpy_names(self) -> dict[str, Any]:
        return vars(getattr(np, self._module) if self._module else np)
