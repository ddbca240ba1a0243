"""The ranks of an MPI job, and the two things that they do together: add up, and broadcast."""

from __future__ import annotations

import atexit
import functools
import operator
import os
import pickle
import sys
import time
import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from minigrad import random
from minigrad.core import Primitive
from minigrad.optim.batching import Rows, spread
from minigrad.optim.team import Team

T = TypeVar("T")


class World(Team):
    """All the ranks of the job. If one fails or leaves early, the others do not wait for it."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI  # importing it starts MPI
            from threadpoolctl import threadpool_limits
        except ImportError as error:
            raise ImportError(
                'minigrad.distributed needs the mpi extra: pip install ".[mpi]" in its checkout'
            ) from error
        self._mpi, self._comm = MPI, MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._comm.rank, self._comm.size
        self._meetings = 0  # the collective operations begun so far
        if self.size > 1:
            self._farewell = np.zeros(2, np.int64)  # a rank that left, and its meetings
            self._listening = self._comm.Irecv(self._farewell)
            self._report, sys.excepthook = sys.excepthook, self._abort
            threads = self._fair_threads()
            os.environ["OMP_NUM_THREADS"] = str(threads)  # for the compiler's workers
            threadpool_limits(threads)
            random.set_state(self.broadcast(random.get_state()))  # so all build the same model
        if self.rank:
            sys.stdout.flush()
            sys.stdout = open(os.devnull, "w")  # noqa: SIM115

    def _fair_threads(self) -> int:
        """This rank's part of the cores that it may run on, and no more than the user allows."""
        affinity = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
        cores = set(affinity(0))
        machine: Any = self._comm.Split_type(self._mpi.COMM_TYPE_SHARED)
        rivals = sum(not cores.isdisjoint(theirs) for theirs in machine.allgather(cores))
        limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"))
        return max(1, min([len(cores) // rivals, *(int(n) for n in limits if n.isdigit())]))

    def total(self, x: Rows) -> Rows:
        """The sum of every rank's `x`."""
        x, out = np.ascontiguousarray(x), np.empty(x.shape, x.dtype)
        if self.size == 1:
            return x
        self._meet(self._comm.Iallreduce(x, out))
        return out

    def broadcast(self, x: T) -> T:
        if self.size == 1:
            return x
        data = bytearray(b"" if self.rank else pickle.dumps(x))
        length = int(self.total(np.array([len(data)]))[0])
        data = data or bytearray(length)
        self._meet(self._comm.Ibcast(data))
        return pickle.loads(data) if self.rank else x

    def align_random(self) -> None:
        state = self.broadcast(random.get_state())
        # Each draw adds to the counter, so an offset survives, and can be restored from rank 0's.
        offset = np.random.default_rng(self.rank).integers(2**32, size=2, dtype=np.uint32)
        random.set_state(state | {"counter": state["counter"] + offset * (self.rank > 0)})

    def check_alike(self, arrays: Sequence[Rows]) -> None:
        rows = len(arrays[0])
        index = spread(rows, 64)
        marks = [zlib.crc32(a[index].tobytes()) for a in arrays] if self.size > 1 else [0]
        first_rows, first_marks = self.broadcast((rows, marks))
        # One array that is alike will do, since each rank may add its own noise to the inputs.
        if rows != first_rows or not any(map(operator.eq, marks, first_marks)):
            raise ValueError(
                f"the {rows} rows on rank {self.rank} are not the {first_rows} rows on rank 0; "
                "give every rank the whole data set, and it takes its own share. To split, shuffle "
                "or mix it, use the same seed on all, or mg.random.generator()"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return world, ()

    def _meet(self, request: Any) -> None:
        """Wait for a collective operation, unless a rank has left without taking part in it."""
        self._meetings += 1
        if self._listening and self._mpi.Request.Waitany([request, self._listening]) == 0:
            return
        if self._farewell[1] < self._meetings:
            raise RuntimeError(f"rank {self._farewell[0]} ended while the others were training")
        request.Wait()

    def leave(self) -> None:
        """Tell the next rank that this one is ending, and wait to hear the same from the last."""
        if self.size > 1 and not self._mpi.Is_finalized():
            note = np.array([self.rank, self._meetings])
            self._comm.Send(note, (self.rank + 1) % self.size)
            self._listening.Wait()

    def _abort(self, *error: Any) -> None:
        self._report(*error)
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.5)  # aborting also ends the launcher, which has yet to pass the report on
        self._mpi.COMM_WORLD.Abort(1)


@functools.cache
def world() -> World:
    """The ranks of this job. MPI starts at the first call."""
    joined = Team.joined = World()
    return joined


@atexit.register
def _leave() -> None:
    """However early a rank ends, the others must hear of it, or they would wait for ever."""
    if isinstance(Team.joined, World):
        Team.joined.leave()


all_reduce = Primitive("all_reduce", lambda x: world().total(x))
all_reduce.effectful = True


def rank() -> int:
    """The number of this process, from 0."""
    return world().rank


def size() -> int:
    """The number of processes."""
    return world().size


def barrier() -> None:
    """Wait until every rank has come this far: say, before reading what rank 0 has saved."""
    world().total(np.zeros(1))


# Under a launcher, join before the script loads any data or draws any weights. A process that a
# rank starts inherits the launcher's variables, but is no rank.
if {"PMI_RANK", "PMIX_RANK"} & os.environ.keys() and "MINIGRAD_JOINED" not in os.environ:
    os.environ["MINIGRAD_JOINED"] = "1"
    world()
