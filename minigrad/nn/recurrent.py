"""Recurrent layers. Each kind is one rule for a step, from which come a cell and a whole layer.

A rule takes the input's share of the gates, W_ih · x + b_ih, the state's share, W_hh · h + b_hh,
and the state, which is a tuple: (h,) or (h, c). It returns the next state.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minigrad.core import Array, Shape, apply
from minigrad.nn import init
from minigrad.nn.arguments import fraction, like, one_of, positive, shaped
from minigrad.nn.dense import linear
from minigrad.nn.module import Module
from minigrad.nn.noise import dropout
from minigrad.ops.activations import relu, sigmoid
from minigrad.ops.elementwise import tanh
from minigrad.ops.indexing import take_at
from minigrad.ops.shapes import concatenate, stack

State: TypeAlias = tuple[Array, ...]


def _gates(x: Array, count: int) -> list[Array]:
    width = x.shape[-1] // count
    cuts = [(..., slice(k * width, (k + 1) * width)) for k in range(count)]
    return [apply(take_at, (x,), {"index": cut}) for cut in cuts]  # never written, so no views


def _tanh_step(from_x: Array, from_h: Array, state: State) -> State:
    return (tanh(from_x + from_h),)


def _relu_step(from_x: Array, from_h: Array, state: State) -> State:
    return (relu(from_x + from_h),)


def _gru_step(from_x: Array, from_h: Array, state: State) -> State:
    (xr, xz, xn), (hr, hz, hn) = _gates(from_x, 3), _gates(from_h, 3)
    reset, keep = sigmoid(xr + hr), sigmoid(xz + hz)
    new = tanh(xn + reset * hn)
    return (new + keep * (state[0] - new),)


def _lstm_step(from_x: Array, from_h: Array, state: State) -> State:
    write, keep, new, show = _gates(from_x + from_h, 4)
    c = sigmoid(keep) * state[1] + sigmoid(write) * tanh(new)
    return sigmoid(show) * tanh(c), c


_RULES: dict[str, tuple[Callable[[Array, Array, State], State], int, int]] = {
    # kind: the step, the number of gates, the number of arrays in the state
    "tanh": (_tanh_step, 1, 1),
    "relu": (_relu_step, 1, 1),
    "gru": (_gru_step, 3, 1),
    "lstm": (_lstm_step, 4, 2),
}


class _Recurrent(Module):
    """What cells and layers share: weights under PyTorch's names, and the form of the state."""

    kind: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        positive(input_size=input_size, hidden_size=hidden_size)
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(self, suffix: str, inputs: int, dtype: Any) -> None:
        rows = _RULES[self.kind][1] * self.hidden_size
        shapes: dict[str, Shape] = {
            "weight_ih": (rows, inputs),
            "weight_hh": (rows, self.hidden_size),
        }
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {}
        for name, shape in shapes.items():
            setattr(self, name + suffix, init.scaled(shape, dtype, self.hidden_size))

    def _weights(self, suffix: str) -> tuple[Array, Array]:
        weight, bias = f"weight_{suffix}", f"bias_{suffix}"
        return getattr(self, weight), getattr(self, bias, None)

    def _start(self, given: Any, shape: Shape, x: Array) -> State:
        """The first state: what was given, or else zeros."""
        count = _RULES[self.kind][2]
        if given is None:
            return (np.zeros(shape, x.dtype),) * count
        if count == 2 and not (isinstance(given, tuple | list) and len(given) == 2):
            raise TypeError("the state of an LSTM is a pair (h, c)")
        state = tuple(like(part, x) for part in (given if count == 2 else [given]))
        shaped(shape, **dict(zip(("the state h", "the state c"), state)))
        return state


def _public(state: State) -> Any:
    return state if len(state) == 2 else state[0]


class _Cell(_Recurrent):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, dtype)

    def forward(self, x: Array, hx: Any = None) -> Any:
        """The next state, from one input of (batch, input_size) and the state so far."""
        on_input, on_state = self._weights("ih"), self._weights("hh")
        x = like(x, on_input[0])
        state = self._start(hx, (*x.shape[:-1], self.hidden_size), x)
        step = _RULES[self.kind][0]
        return _public(step(linear(x, *on_input), linear(state[0], *on_state), state))


class RNNCell(_Cell):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: Any = None,
    ) -> None:
        one_of("nonlinearity", nonlinearity, "tanh", "relu")
        self.kind = self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, dtype=dtype)


class GRUCell(_Cell):
    """One step of a `GRU`."""

    kind = "gru"


class LSTMCell(_Cell):
    """One step of an `LSTM`."""

    kind = "lstm"


class _Stack(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        positive(num_layers=num_layers)
        fraction(dropout=dropout)
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        for layer in range(num_layers):
            inputs = hidden_size * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, dtype)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def _scan(self, x: Array, state: State, suffix: str) -> tuple[Array, State]:
        """One layer in one direction: h at every time, and the last state."""
        step, on_state = _RULES[self.kind][0], self._weights("hh" + suffix)
        from_x = linear(x, *self._weights("ih" + suffix))  # one large product for all times
        order, outputs = -1 if suffix.endswith("reverse") else 1, []
        for t in range(len(x))[::order]:
            state = step(from_x[t], linear(state[0], *on_state), state)
            outputs.append(state[0])
        return stack(outputs[::order]), state

    def forward(self, x: Array, hx: Any = None) -> tuple[Array, Any]:
        """The top layer's h at every time, and each layer's last state.

        `x` is (time, batch, input_size), or with `batch_first` (batch, time, input_size), or
        unbatched. A state is always (layers · directions, batch, hidden_size).
        """
        x = like(x, self._weights("ih_l0")[0])
        swapped = self.batch_first and x.ndim == 3
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[swapped]:
            axes = "batch, time" if self.batch_first else "time, batch"
            raise ValueError(
                f"{type(self).__name__} takes ({axes}, {self.input_size}) with at least one time, "
                f"but the input has shape {x.shape}"
            )
        x = x.swapaxes(0, 1) if swapped else x
        scans = self.num_layers * (1 + self.bidirectional)
        first = self._start(hx, (scans, *x.shape[1:-1], self.hidden_size), x)
        last: list[State] = []
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for suffix in self._suffixes(layer):
                output, state = self._scan(x, tuple(part[len(last)] for part in first), suffix)
                outputs.append(output)
                last.append(state)
            x = concatenate(outputs, -1) if self.bidirectional else outputs[0]
        return x.swapaxes(0, 1) if swapped else x, _public(tuple(map(stack, zip(*last))))


class RNN(_Stack):
    """h′ = tanh(W_ih · x + b_ih + W_hh · h + b_hh) along a sequence; or with "relu" for tanh."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = None,
    ) -> None:
        one_of("nonlinearity", nonlinearity, "tanh", "relu")
        self.kind = self.nonlinearity = nonlinearity
        options = (num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(input_size, hidden_size, *options, dtype=dtype)


class GRU(_Stack):
    """A gated recurrent unit. Its weights stack three gates: reset, update and new."""

    kind = "gru"


class LSTM(_Stack):
    """Long short-term memory, with the state (h, c). The gates: input, forget, cell, output."""

    kind = "lstm"
