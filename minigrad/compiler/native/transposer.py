"""Transposing in registers, a square of vectors at a time. One function serves all kernels."""

from __future__ import annotations

import math
from typing import NamedTuple

from minigrad.compiler.native.body import Access, pointers, share
from minigrad.compiler.native.ir import F32, F64, I64, Code, DType, Int, Pointer, Reg, unravel
from minigrad.compiler.native.llvm import Target

_PARAMETERS = ("stride", "width", "rows", "columns", "room")
BAND = 64  # rows that are done together, so that whole lines of the target are filled at once


class Transposition(NamedTuple):
    """A kernel that copies an array whose last axis is contiguous to one whose last but one is."""

    shape: tuple[int, ...]
    tasks: int
    accesses: tuple[Access, ...]
    scratch: int = 0

    def __str__(self) -> str:
        return f"transposition {list(self.shape)}, {self.tasks} tasks"

    @property
    def units(self) -> list[int]:
        return [*self.shape[:-2], -(-self.shape[-2] // BAND)]

    def emit(self, code: Code) -> None:
        (source, target), (read, written) = pointers(code, self.accesses), self.accesses
        with code.loop(*share(code, math.prod(self.units), self.tasks)) as unit:
            *outer, band = unravel(unit, self.units)
            index = [*outer, band * BAND]
            rows = code.integer(self.shape[-2] - index[-1]).call("smin", BAND)
            source, target = source.at(index, read.strides), target.at(index, written.strides)
            sizes = read.strides[-2], written.strides[-1], rows, self.shape[-1], rows
            transpose(source, target, *sizes)


def transpose(source: Pointer, target: Pointer, *sizes: Int) -> None:
    """target[c · width + r] = source[r · stride + c], with the `sizes` of `_PARAMETERS`.

    The last row is repeated until it fills `room`.
    """
    numbers = ", ".join(str(source.code.integer(n)) for n in sizes)
    dtype = F32 if source.dtype.itemsize == 4 else F64  # integers move as the same bits
    source.code.emit(f"call void @transpose_{dtype}({source}, {target}, {numbers})")


def definition(dtype: DType, machine: Target) -> str:
    code, lanes = Code(machine), machine.vector_bytes // dtype.itemsize
    source, target = Pointer(code, "%source", dtype), Pointer(code, "%target", dtype)
    stride, width, rows, columns, room = (Reg(code, f"%{name}", I64, 1) for name in _PARAMETERS)

    def squares(small: bool) -> None:
        """The last square overlaps its neighbour. Only an array smaller than one needs masks."""
        read, write = (code.first(n, lanes) if small else None for n in (columns, room))
        with code.loop(0, room, lanes) as r, code.loop(0, columns, lanes) as c:
            r, c = (k.call("smin", n - lanes).call("smax", 0) for k, n in ((r, room), (c, columns)))
            start, place = source + c, target + (c * width + r)
            offsets = [(r + k).call("smin", rows - 1) * stride for k in range(lanes)]
            for k, vector in enumerate(
                _transposed([(start + o).load(lanes, 1, read) for o in offsets])
            ):
                place.store(vector, mask=write and write & (columns > k))
                place += width

    is_small = (columns < lanes) | (room < lanes)
    with code.when(~is_small):
        squares(small=False)
    with code.when(is_small):
        squares(small=True)
    code.emit("ret void")
    numbers = ", ".join(f"i64 %{name}" for name in _PARAMETERS)
    return code.function(f"void @transpose_{dtype}(ptr %source, ptr %target, {numbers})")


def _transposed(vectors: list[Reg]) -> list[Reg]:
    """Interleave the first half with the second; log₂ n rounds of that transpose n × n."""
    n = len(vectors)
    low = [k // 2 + n * (k % 2) for k in range(n)]
    high = [k + n // 2 for k in low]
    for _ in range(n.bit_length() - 1):
        pairs = zip(vectors[: n // 2], vectors[n // 2 :])
        vectors = [a.shuffle(picks, b) for a, b in pairs for picks in (low, high)]
    return vectors
