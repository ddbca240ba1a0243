"""The update rules. In each, w is a parameter, g = ∂C/∂w its gradient, and η the learning rate.

Settings have PyTorch's names, order and defaults. Each optimizer also takes `batch_size` and
`max_grad_norm`, which `Optimizer` describes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from minigrad.core import Array
from minigrad.optim.base import Optimizer, pure
from minigrad.optim.groups import Settings


class SGD(Optimizer):
    """Stochastic gradient descent: w → w − η g, after each mini-batch of a shuffled epoch.

    With momentum μ, a velocity v → μ v + g takes the place of g. Nesterov's form looks one step
    ahead, and uses g + μ v.
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        batch_size: int | None = 32,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(**_arguments(locals()))

    @classmethod
    def check(cls, h: Settings) -> None:
        _not_negative(h, "momentum", "dampening", "weight_decay")
        if h.nesterov and (not h.momentum or h.dampening):
            raise ValueError("nesterov=True needs a momentum, and no dampening")

    @classmethod
    def init(cls, w: Array, h: Settings) -> dict[str, Array]:
        slots = {"v": _zeros(w)} if h.momentum else {}
        return slots | {"t": 0} if h.momentum and h.dampening else slots

    @pure
    def update(self, w: Array, g: Array, h: Settings, v: Array = None, t: Array = None) -> Any:
        g = _decayed(g, w, h)
        if v is None:
            return w - h.lr * g
        # The first gradient starts the velocity, and is not dampened.
        v = h.momentum * v + (g if t is None else _like(w, 1 - h.dampening * (t > 0)) * g)
        w = w - h.lr * (g + h.momentum * v if h.nesterov else v)
        return (w, v) if t is None else (w, v, t + 1)


class GD(SGD):
    """Gradient descent: w → w − η g once an epoch, with g from the whole data set."""

    def __init__(self, parameters: Iterable[Any], lr: float = 1e-3, *args: Any, **kwargs: Any):
        if "batch_size" in kwargs:
            raise TypeError("GD's batch is the whole data set; use SGD to choose a batch_size")
        super().__init__(parameters, lr, *args, batch_size=None, **kwargs)


class Adagrad(Optimizer):
    """Each entry slows as its gradients add up: s → s + g², w → w − η g / (√s + ε)."""

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        batch_size: int | None = 32,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(**_arguments(locals()))

    @classmethod
    def check(cls, h: Settings) -> None:
        _not_negative(h, "lr_decay", "weight_decay", "initial_accumulator_value", "eps")

    @classmethod
    def init(cls, w: Array, h: Settings) -> dict[str, Array]:
        return {"s": _zeros(w.real) + h.initial_accumulator_value, "t": 0}

    @pure
    def update(self, w: Array, g: Array, h: Settings, s: Array, t: Array) -> Any:
        g = _decayed(g, w, h)
        s = s + _square(g)
        rate = _like(w, h.lr / (1 + t * h.lr_decay))
        return w - rate * g / (np.sqrt(s) + h.eps), s, t + 1


class RMSprop(Optimizer):
    """Adagrad that forgets: s → α s + (1 − α) g², w → w − η g / (√s + ε).

    `centered` takes the square of the gradient's running mean m from s, which leaves a variance.
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        batch_size: int | None = 32,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(**_arguments(locals()))

    @classmethod
    def check(cls, h: Settings) -> None:
        _not_negative(h, "eps", "weight_decay", "momentum")
        _fraction("alpha", h.alpha)

    @classmethod
    def init(cls, w: Array, h: Settings) -> dict[str, Array]:
        extra = {"m": h.centered, "v": h.momentum}
        return {"s": _zeros(w.real)} | {name: _zeros(w) for name in extra if extra[name]}

    @pure
    def update(
        self, w: Array, g: Array, h: Settings, s: Array, m: Array = None, v: Array = None
    ) -> Any:
        g = _decayed(g, w, h)
        s = _average(s, _square(g), h.alpha)
        m = None if m is None else _average(m, g, h.alpha)
        # Rounding can take the variance of a steady gradient below zero.
        d = g / (np.sqrt(np.maximum(s - _square(m), 0) if h.centered else s) + h.eps)
        if v is not None:
            d = v = h.momentum * v + d
        return w - h.lr * d, s, *(x for x in (m, v) if x is not None)


class Adam(Optimizer):
    """Running means of the gradient and of its square, corrected for their start at zero.

    m → β₁ m + (1 − β₁) g,  s → β₂ s + (1 − β₂) g²,  and at step t,
    w → w − η m̂ / (√ŝ + ε),  where m̂ = m / (1 − β₁ᵗ) and ŝ = s / (1 − β₂ᵗ).

    `amsgrad` divides by the peak of s so far, in place of s.
    """

    decoupled = False

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float | None = None,
        amsgrad: bool = False,
        *,
        batch_size: int | None = 32,
        max_grad_norm: float | None = None,
    ) -> None:
        weight_decay = 0.01 * self.decoupled if weight_decay is None else weight_decay
        super().__init__(**_arguments(locals()))

    @classmethod
    def check(cls, h: Settings) -> None:
        _not_negative(h, "eps", "weight_decay")
        if np.shape(h.betas) != (2,):
            raise ValueError(f"betas must be two numbers, got {h.betas!r}")
        for beta in h.betas:
            _fraction("each of betas", beta)

    @classmethod
    def init(cls, w: Array, h: Settings) -> dict[str, Array]:
        slots = {"m": _zeros(w), "s": _zeros(w.real), "t": 0}
        return slots | {"peak": _zeros(w.real)} if h.amsgrad else slots

    @pure
    def update(
        self, w: Array, g: Array, h: Settings, m: Array, s: Array, t: Array, peak: Array = None
    ) -> Any:
        (beta1, beta2), t = h.betas, t + 1
        # Both corrections are folded into η and ε, which spares two passes over the entries.
        root = np.sqrt(1 - beta2**t)
        rate, eps = _like(w, h.lr * root / (1 - beta1**t)), _like(s, h.eps * root)
        if not self.decoupled:
            g = _decayed(g, w, h)
        elif h.weight_decay:
            w = (1 - h.lr * h.weight_decay) * w
        m, s = _average(m, g, beta1), _average(s, _square(g), beta2)
        peak = None if peak is None else np.maximum(peak, s)
        w = w - rate * m / (np.sqrt(peak if h.amsgrad else s) + eps)
        return (w, m, s, t) if peak is None else (w, m, s, t, peak)


class AdamW(Adam):
    """Adam whose weight decay λ, 0.01 unless given, bypasses the means: w → (1 − η λ) w."""

    decoupled = True


def _arguments(scope: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments by name, so that its signature is the one list of its settings."""
    return {name: x for name, x in scope.items() if name not in ("self", "__class__")}


def _decayed(g: Array, w: Array, h: Settings) -> Array:
    """The gradient with that of the penalty λ/2 · w² added."""
    return g + h.weight_decay * w if h.weight_decay else g


def _average(mean: Array, x: Array, memory: float) -> Array:
    return memory * mean + (1 - memory) * x


def _square(g: Array) -> Array:
    return g * g if g.dtype.kind != "c" else np.abs(g) ** 2


def _like(w: Array, scalar: Array) -> Array:
    """A factor that was worked out in float64 must not promote a float32 parameter."""
    return scalar.astype(w.dtype)


def _zeros(w: Array) -> Array:
    return np.zeros(w.shape, w.dtype)


def _not_negative(h: Settings, *names: str) -> None:
    for name in names:
        if not 0 <= getattr(h, name) < np.inf:
            raise ValueError(f"{name} must be finite and not negative, got {getattr(h, name)!r}")


def _fraction(name: str, value: float) -> None:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and below 1, got {value!r}")
