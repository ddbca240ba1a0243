"""The workspace: one block of memory, in which buffers that are never alive together overlap."""

from __future__ import annotations

import bisect
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.compiler.native.draft import Call
from minigrad.compiler.native.layout import Buffer

LINE = 64
_shared: weakref.WeakValueDictionary[int, np.ndarray[Any, Any]] = weakref.WeakValueDictionary()


def padded(size: int) -> int:
    """An odd number of whole lines, so that equal arrays start in different sets of the cache."""
    return (-(-size // LINE) | 1) * LINE


def arrange(calls: Sequence[Call]) -> tuple[dict[Buffer, int], int]:
    """The offset in bytes of each temporary buffer, by first fit, and the size of the whole."""
    last_use = {buffer: i for i, call in enumerate(calls) for buffer, _ in call.arrays}
    offsets: dict[Buffer, int] = {}
    gaps, size = [(0, 2**62)], 0
    for i, call in enumerate(calls):
        mine = dict.fromkeys(b for b, _ in call.arrays if b.slot is None and b.data is None)
        for buffer in (b for b in mine if b not in offsets):
            k = next(k for k, (start, stop) in enumerate(gaps) if stop - start >= _room(buffer))
            (offsets[buffer], stop), end = gaps[k], gaps[k][0] + _room(buffer)
            gaps[k : k + 1], size = [(end, stop)] * (end < stop), max(size, end)
        for buffer in (b for b in mine if last_use[b] == i):
            _give_back(gaps, offsets[buffer], offsets[buffer] + _room(buffer))
    return offsets, size


def _room(buffer: Buffer) -> int:
    return padded(buffer.size * buffer.dtype.itemsize)


def _give_back(gaps: list[tuple[int, int]], start: int, stop: int) -> None:
    k = bisect.bisect(gaps, (start, stop))
    if gaps[k][0] == stop:
        stop = gaps.pop(k)[1]
    if k and gaps[k - 1][1] == start:
        k, start = k - 1, gaps.pop(k - 1)[0]
    gaps.insert(k, (start, stop))


def aligned(address: int) -> int:
    return address + -address % LINE


def workspace(size: int) -> np.ndarray[Any, Any]:
    """At least `size` bytes. Native code holds the GIL, so all programs can take turns in one."""
    for block in _shared.values():
        if size + LINE <= block.size:
            return block
    block = np.empty(size + LINE, np.uint8)
    _shared[id(block)] = block
    return block
