"""The processes that train one model. There is one, unless `minigrad.distributed` says more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")


class Team:
    """A team of one. Code that is written for a team runs alone and under MPI alike."""

    rank = 0
    size = 1
    joined: ClassVar[Team]
    """The team of this process."""

    def broadcast(self, x: T) -> T:
        """The `x` of rank 0."""
        return x

    def align_random(self) -> None:
        """Have all members' random numbers follow from rank 0's, and yet differ."""

    def check_alike(self, arrays: Sequence[Any]) -> None:
        """Raise if this member's rows are not those of rank 0."""

    def share(self, n: int) -> range:
        """This member's part of n things. The first members take one more where n is uneven."""
        each, extra = divmod(n, self.size)
        start = self.rank * each + min(self.rank, extra)
        return range(start, start + each + (self.rank < extra))


ALONE = Team.joined = Team()
