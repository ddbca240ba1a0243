"""Which kernels are worth a second core? That is measured, again and again.

Handing data to another core takes 80 ns on one machine and 400 on the next, and on a virtual
machine it changes from minute to minute. The tasks are the same whoever runs them, so the choice
changes no result.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

from minigrad.compiler.native.draft import Call
from minigrad.compiler.native.runtime import CALLS_LEFT, THRESHOLD

THRESHOLDS = (0, 60_000, 600_000)  # cycles, below which a kernel stays on the caller's core
TRIALS = 3  # blocks of calls for each threshold; the first only warms the caches
BLOCK = 1e-4  # seconds


def thresholds(calls: Sequence[Call]) -> list[int]:
    """Those that differ in a part of the work that matters."""
    total, options, alone = sum(call.cycles for call in calls), [0], 0.0
    for threshold in THRESHOLDS:
        below = sum(c.cycles for c in calls if c.kernel.tasks > 1 and c.cycles < threshold)
        if below - alone > total / 20:
            options.append(threshold)
            alone = below
    return options


class Pacer:
    """Tries each threshold for a few calls, and keeps the best for many."""

    def __init__(self, plan: Any, options: Sequence[int]) -> None:
        self.plan, self.options = plan, options
        self.calls, self.started = 1, 0.0
        self.times: list[float] | None = None  # of one call, in each trial so far
        plan[THRESHOLD], plan[CALLS_LEFT] = options[-1], 4 if len(options) > 1 else -1

    def review(self) -> None:
        """The runtime asks for this when its count of calls has run out."""
        now, times = time.perf_counter(), self.times
        times = [] if times is None else [*times, (now - self.started) / self.calls]
        if len(times) < TRIALS * len(self.options):
            self.times, self.started = times, now
            self.plan[THRESHOLD] = self.options[len(times) // TRIALS]
            self.plan[CALLS_LEFT] = self.calls
            return
        best = max(min(times), 1e-7)
        self.plan[THRESHOLD] = self.options[times.index(min(times)) // TRIALS]
        # Long enough that the trials cost under 1%, but not so long as to miss a change.
        lost = sum(min(t, 10 * best) - best for t in times) * self.calls
        self.plan[CALLS_LEFT] = math.ceil(max(100 * lost, 0.02) / best)
        self.times, self.calls = None, math.ceil(BLOCK / best)
