"""`DataParallel`: an optimizer whose step begins with one all-reduce of all gradients."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import fit_dtype
from minigrad.core import Array, Spec, asarray
from minigrad.distributed.world import all_reduce, world
from minigrad.ops.checks import require
from minigrad.ops.shapes import end_to_end
from minigrad.optim.base import Optimizer, Pooled, misfits
from minigrad.optim.batching import Block, Rows
from minigrad.optim.clipping import POOLED_BY, gradients_of
from minigrad.tensor import Tensor, detached

_drawing: list[DataParallel] = []  # those that are in the middle of `batches`


class DataParallel(Optimizer):
    """Any optimizer, with each batch shared among the ranks. Alone, it does what that one does.

    Parameters and state start from rank 0's, and `batch_size` stays the size of the whole batch.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer) or isinstance(optimizer, DataParallel):
            raise TypeError(
                f"DataParallel wraps an optimizer, once, but got {type(optimizer).__name__}; "
                "write DataParallel(optim.SGD(model.parameters(), ...))"
            )
        own = {
            "share": Tensor(1.0),  # of the batches since the last step
            "latest": Tensor(1.0),  # the share of the last of them
            "drawn": Tensor(False),  # that came from this optimizer, and not from another
            "pending": Tensor(False),  # it has yet to be stepped on
            "stated": Tensor(np.nan),  # what `weigh` has put in place of the share, for one step
            "consulted": Tensor(False),  # clipping has relied on the share
        }
        self.__setstate__(own | {"optimizer": optimizer, "team": world(), "stepper": None})
        self._start_from_rank_0()
        self.team.align_random()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        POOLED_BY.append(weakref.ref(self, POOLED_BY.remove))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "optimizer"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self.optimizer, name, value)

    def __repr__(self) -> str:
        return f"DataParallel({self.optimizer!r}, ranks={self.team.size})"

    def _start_from_rank_0(self) -> None:
        mine = {f"parameter {k}": w.numpy() for k, w in enumerate(self.parameters)}
        first, state = self.team.broadcast((mine, self.state_dict()))
        if faults := misfits(first, mine):
            raise ValueError(f"rank {self.team.rank}'s model is not rank 0's: {'; '.join(faults)}")
        self.load_state_dict(state)
        for w, value in zip(self.parameters, first.values()):
            w.assign(value.astype(w.dtype))

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        self.optimizer.add_param_group(group)
        self._start_from_rank_0()

    # Sharing out the batches

    def blocks(self, arrays: Sequence[Rows]) -> Iterable[Block]:
        self.team.check_alike(arrays)
        if (first := self.team.broadcast(self.batch_size)) != self.batch_size:
            raise ValueError(
                f"batch_size is {self.batch_size} on rank {self.team.rank} but {first} on rank 0; "
                "give every rank the size of the whole batch"
            )
        return super().blocks(arrays)

    def _batches(self, blocks: Iterable[Block]) -> Iterator[Any]:
        served: set[DataParallel] = set()
        _drawing.append(self)
        try:
            for block in blocks:
                for batch in block.batches():
                    for optimizer in filter(None, [ref() for ref in POOLED_BY]):
                        if optimizer is self or not optimizer._has_own_batch():
                            optimizer._take(block.share, optimizer is self, optimizer in served)
                            served.add(optimizer)
                    yield batch
        finally:
            _drawing.remove(self)

    def _has_own_batch(self) -> bool:
        return self in _drawing or bool(self.pending and self.drawn)

    def _take(self, share: float, drawn: bool, again: bool) -> None:
        """After unlike batches with no step between them, no one share is right: it is NaN."""
        adds_up = again and self.pending and (drawn or gradients_of(self.parameters))
        self.share.assign(np.array(np.nan if adds_up and self.share.item() != share else share))
        self.latest.assign(np.array(share))
        self.drawn.assign(np.array(drawn))
        self._start_afresh(pending=True)

    def _start_afresh(self, pending: bool) -> None:
        """A new batch, or a step, ends what was said or assumed of the last one's weight."""
        self.pending.assign(np.array(pending))
        self.stated.assign(np.array(np.nan))
        self.consulted.assign(np.array(False))

    def weigh(self, weight: Array) -> None:
        """Say, for the next step, what this rank's cost is a mean over, if not its rows."""
        require(
            ~detached(self.consulted),
            lambda: RuntimeError(
                "the gradients were clipped before their weight was known; call "
                "optimizer.weigh(weight) before clipping, or give the optimizer max_grad_norm"
            ),
        )
        self.stated.assign(detached(asarray(weight)).astype(np.float64))

    def weight(self) -> Array:
        """This rank's share of the batch that `batches` gave last; before any, the same for all."""
        stated = detached(self.stated)
        share = np.where(stated == stated, stated, detached(self.share))
        self.consulted.assign(stated != stated)
        require(
            share == share,
            lambda: RuntimeError(
                "batches with different shares were drawn since the last step; say what this "
                "rank's gradient stands for, with step(weight=number of its samples)"
            ),
        )
        return share

    # Bringing the gradients together

    def step(self, weight: Array = None) -> None:
        """Average the gradients of all ranks, and update the parameters.

        Args:
            weight: as for `weigh`.
        """
        if weight is not None:
            self.weigh(weight)
        self.advance(self.pool(0.0, self.weight()))
        self._start_afresh(pending=False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.optimizer.zero_grad(set_to_none)
        # Its own batches may have been listed in advance, so the latest need not be in hand.
        self.share.assign(
            np.where(detached(self.drawn), detached(self.share), detached(self.latest))
        )
        self.consulted.assign(np.array(False))

    def pool(self, cost: Array = 0.0, weight: Array = None) -> Pooled:
        if self.team.size == 1:
            return super().pool(cost, weight)
        parameters = [w for w in self.parameters if w.requires_grad]
        mine = gradients_of(parameters)
        dtype = np.result_type(np.float32, *(w.dtype for w in parameters))
        weight = detached(asarray(weight)).astype(dtype)
        # One message, of which every entry is weighted: 1, the cost, who has a gradient, and those.
        parts = [np.ones(1, dtype), asarray(cost), np.array([w in mine for w in parameters])]
        parts += [mine[w] if w in mine else np.zeros(w.shape, dtype) for w in parameters]
        message = np.concatenate([weight * x.reshape(-1).astype(dtype, copy=False) for x in parts])
        sums = all_reduce(message)

        total, cost, users, *totals = (sums[span] for span in end_to_end(x.size for x in parts))

        total = _like(total, Spec((), np.finfo(dtype).dtype))
        scale = 1 / np.where(total == 0, 1, total)
        gradients = {w: _like(scale * g, w) for w, g in zip(parameters, totals)}
        used = {w: users[k] != 0 for k, w in enumerate(parameters) if w not in mine}
        return Pooled(gradients, _like(scale * cost, total), total, used)

    def advance(self, pooled: Pooled) -> None:
        # A parameter that no rank used must not move, and a compiled step cannot ask `if`.
        kept = [
            (pooled.used[w], tensor, detached(tensor))
            for group in self.param_groups
            for w, state in zip(group.parameters, group.states)
            if w in pooled.used
            for tensor in (w, *state.values())
        ]
        self.optimizer.advance(pooled)
        for used, tensor, before in kept:
            tensor.assign(np.where(used, detached(tensor), before))
        for w in pooled.used:
            w.grad = None


def _like(x: Array, model: Any) -> Array:
    return fit_dtype(x.reshape(model.shape), model)
