"""Several array operations as one node: quicker without the compiler, and clearer in a drawing."""

from __future__ import annotations

from collections.abc import Callable

from minigrad.core import Array, Arrays, Params, Primitive, Wanted


class Fused(Primitive):
    """A transparent primitive whose rules, `(careful, g, out, *args)`, know when to take care."""

    def __init__(self, name: str, impl: Callable[..., Array], *rules: Callable[..., Array]) -> None:
        super().__init__(name, impl, *rules, transparent=True)

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        return [
            rule(careful, g, out, *args, **params) if want and rule else None
            for rule, want in zip(self.rules, wanted)
        ]
