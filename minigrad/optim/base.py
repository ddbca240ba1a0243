"""`Optimizer` owns the state and the batching, so that a subclass is only an update rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from minigrad.core import Array, asarray
from minigrad.optim import batching
from minigrad.optim.clipping import Gradients, check_limit, gradients_of, norm, shortened
from minigrad.optim.groups import Group, Settings, as_list, as_parameters, check_rate
from minigrad.optim.team import ALONE
from minigrad.tensor import Tensor, detached


class Pooled(NamedTuple):
    """What a whole batch gave, however many processes shared it."""

    gradients: Gradients
    cost: Array
    weight: Array  # the number of samples, or whatever else the cost is a mean over
    used: dict[Tensor, Array]  # of a parameter that this process did not use: did another?


def pure(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a rule that changes none of its arguments, and so needs no copies and no checks."""
    rule.pure = True  # type: ignore[attr-defined]
    return rule


class Optimizer:
    """The base of all optimizers. A subclass defines `update`, and names its `slots`, if any.

    Args:
        parameters: tensors, or groups of them: dicts of "params" and the settings that differ.
        lr: the learning rate.
        batch_size: the samples in a mini-batch of `batches` and `fit`; None for all of them.
        max_grad_norm: scale the gradient down to this norm before each update.
        **settings: whatever else the rule reads.
    """

    slots: ClassVar[tuple[str, ...]] = ()
    """Names of the arrays that the rule keeps for each parameter. They start as zeros."""

    team = ALONE

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float,
        *,
        batch_size: int | None = 32,
        max_grad_norm: float | None = None,
        **settings: Any,
    ) -> None:
        if max_grad_norm is not None:
            check_limit("max_grad_norm", max_grad_norm)
        self.batch_size, self.max_grad_norm = check_batch_size(batch_size), max_grad_norm
        self.defaults = {"lr": lr, **settings}
        self.param_groups: list[Group] = []
        self.parameters: list[Tensor] = []
        self.schedules: list[Any] = []  # they enrol here, to be saved with the optimizer
        self.stepper: Any = None  # what `fit` compiled, kept for its next call
        items: list[Any] = [parameters] if isinstance(parameters, Tensor) else as_list(parameters)
        for group in items if isinstance(items[0], Mapping) else [{"params": items}]:
            self.add_param_group(group)
        if not any(w.requires_grad for w in self.parameters):
            raise ValueError("none of the parameters has requires_grad=True, so none would move")

    # What a subclass defines

    def update(self, w: Array, g: Array, h: Settings, /, *slots: Any, **named: Any) -> Any:
        """The rule: from a parameter's value and gradient to its new value.

        `h` has the settings as attributes, and each slot comes as an argument of its name. A rule
        with slots returns a tuple: the new value, and then the new slots in their order.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update(self, w, g, h)")

    @classmethod
    def init(cls, w: Array, h: Settings) -> dict[str, Array]:
        """The first value of each slot of a parameter."""
        return {name: np.zeros(w.shape, w.dtype) for name in cls.slots}

    @classmethod
    def check(cls, h: Settings) -> None:
        """Raise if a group's settings make no sense."""

    # Descent

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        gradients = gradients_of(self.parameters)
        if self.max_grad_norm is not None:
            gradients = shortened(gradients, norm(gradients.values()), self.max_grad_norm)
        rule = self.update if hasattr(self.update, "pure") else self._checked_update
        for group in self.param_groups:
            dtype = None
            for w, state in zip(group.parameters, group.states):
                if (g := gradients.get(w)) is None:
                    continue
                if g.dtype is not dtype:  # a rate in float64 would promote a float32 parameter
                    dtype = g.dtype
                    h = Settings(lr=detached(group.rate).astype(dtype), **group.options)
                if state:
                    new = rule(detached(w), g, h, **{k: detached(t) for k, t in state.items()})
                    for tensor, x in zip((w, *state.values()), new):
                        tensor.assign(x.astype(tensor.dtype, copy=False))
                else:
                    new = rule(detached(w), g, h)
                    w.assign(new if new.dtype is dtype else new.astype(dtype, copy=False))

    def _checked_update(self, w: Array, g: Array, h: Settings, **slots: Array) -> Any:
        """A user's rule gets copies, since its `w -= ...` must not reach what graphs share."""
        w, g, *old = (x.copy() for x in (w, g, *slots.values()))
        new = self.update(w, g, h, **dict(zip(slots, old)))
        new = new if isinstance(new, tuple) else (new,)
        new = [detached(asarray(x)) for x in new if x is not None]
        shapes, due = [x.shape for x in new], [x.shape for x in (w, *old)]
        if shapes != due:
            raise ValueError(
                f"{type(self).__name__}.update must return the new {', '.join(['w', *slots])}, of "
                f"shapes {due}, but gave {shapes}"
            )
        return new if slots else new[0]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, to which `backward()` would otherwise add."""
        for w in self.parameters:
            w.grad = None if set_to_none or w.grad is None else np.zeros(w.shape, w.dtype)

    # `step` in two halves, between which `fit` looks at the gradients. `DataParallel` has its own.

    def pool(self, cost: Array = 0.0, weight: Array = None) -> Pooled:
        """The gradients and the cost of the whole batch, given this process's part in them."""
        return Pooled(gradients_of(self.parameters), cost, weight, {})

    def advance(self, pooled: Pooled) -> None:
        """Step along pooled gradients."""
        held = gradients_of(self.parameters)
        for w, g in pooled.gradients.items():
            if g is not held.get(w):
                w.grad = g
        self.step()

    # Batching

    def batches(self, *arrays: Any) -> Iterator[Any]:
        """One epoch of mini-batches: a tuple with the same rows of each array, or of one, its rows.

        The order is new each epoch, and follows `mg.seed`. The last batch may be short.
        """
        roles = ["inputs", "targets", *(f"data in place {k + 1}" for k in range(2, len(arrays)))]
        named = {role: batching.as_rows(a, role) for role, a in zip(roles, arrays)}
        batching.count_rows(named)
        return self._batches(self.blocks(list(named.values())))

    def _batches(self, blocks: Iterable[batching.Block]) -> Iterator[Any]:
        for block in blocks:
            yield from block.batches()

    def blocks(self, arrays: Sequence[batching.Rows]) -> Iterable[batching.Block]:
        """The batches of one epoch, several at a time."""
        if (size := check_batch_size(self.batch_size)) is None:
            return [batching.whole(arrays, self.team)]
        return batching.shuffled(arrays, size, self.team)

    # Settings and state

    @property
    def lr(self) -> Any:
        """The learning rate of the first group. Assigning it keeps the groups in proportion."""
        return self.param_groups[0]["lr"]

    @lr.setter
    def lr(self, lr: Any) -> None:
        first, *others = self.param_groups
        old = detached(first.rate)
        first["lr"] = lr
        for group in others:
            rate, given = detached(group.rate), group.given / (first.given or 1.0)
            ratio = np.where(old == 0, given, rate / np.where(old == 0, 1.0, old))
            group["lr"] = detached(first.rate) * ratio

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Optimize more tensors: `{"params": tensors}`, with any settings of their own."""
        if not isinstance(group, Mapping) or "params" not in group:
            raise TypeError('each parameter group must be a dict with the key "params"')
        settings = {key: value for key, value in group.items() if key != "params"}
        if unknown := settings.keys() - self.defaults.keys() - {"name"}:
            raise ValueError(
                f"{type(self).__name__} has no setting {', '.join(sorted(unknown))} for a group; "
                f"it has {', '.join(self.defaults)}"
            )
        parameters = as_parameters(group["params"])
        if not set(self.parameters).isdisjoint(parameters):
            raise ValueError("a parameter is in two groups, and would be updated twice")
        added = Group(parameters, self.defaults | settings, self.init, self.check)
        for schedule in self.schedules:
            schedule.take_in(added["lr"])
        self.param_groups.append(added)
        self.parameters += parameters

    def tensors(self) -> dict[str, Tensor]:
        """All that changes as training goes on: slots, learning rates and schedules."""
        states = [state for group in self.param_groups for state in group.states]
        named = {f"groups.{k}.lr": group.rate for k, group in enumerate(self.param_groups)}
        for prefix, parts in ("state", states), ("schedules", [s.state for s in self.schedules]):
            for k, part in enumerate(parts):
                named |= {f"{prefix}.{k}.{name}": tensor for name, tensor in part.items()}
        return named

    def state_dict(self) -> dict[str, batching.Rows]:
        """A snapshot of `tensors()` and of the groups' settings, which later steps leave alone."""
        state = {name: np.array(t.numpy(), order="C") for name, t in self.tensors().items()}
        for k, group in enumerate(self.param_groups):
            state |= {f"groups.{k}.{key}": x for key, x in group.numbers().items()}
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go back to a snapshot. If any of it does not fit, nothing changes."""
        arrays = {name: np.asarray(detached(x)) for name, x in state.items()}
        if faults := misfits(self.state_dict(), arrays):
            raise ValueError(
                f"the state does not fit the optimizer: {'; '.join(faults)}. Give it the groups, "
                "settings and schedules that it had, before loading"
            )
        changes = []
        for k, group in enumerate(self.param_groups):
            saved = {key: arrays[f"groups.{k}.{key}"] for key in group.numbers()}
            changes.append({key: x for key, x in saved.items() if np.any(x != group[key])})
            check_rate(arrays[f"groups.{k}.lr"].item())
            group.revised(changes[-1])
        for name, tensor in self.tensors().items():
            tensor.assign(arrays[name].astype(tensor.dtype))
        for group, change in zip(self.param_groups, changes):
            group.update(change)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"stepper": None}  # it would go on training the original

    def __repr__(self) -> str:
        groups = ", ".join(map(repr, self.param_groups))
        return f"{type(self).__name__}({groups}, batch_size={self.batch_size})"


def check_batch_size(size: Any) -> int | None:
    """`size`, if it is a batch size."""
    if size is not None and (not isinstance(size, int | np.integer) or size < 1):
        raise ValueError(f"batch_size must be a positive integer or None, got {size!r}")
    return size if size is None else int(size)


def misfits(wanted: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """Every way in which some named arrays fail to stand in for others."""
    faults = [f"{name} is missing" for name in wanted if name not in given]
    for name, x in given.items():
        if name not in wanted:
            faults.append(f"{name} is extra")
        elif x.shape != wanted[name].shape:
            faults.append(f"{name} has shape {x.shape}, not {wanted[name].shape}")
        elif x.dtype.kind.replace("u", "i") != wanted[name].dtype.kind.replace("u", "i"):
            faults.append(f"{name} has dtype {x.dtype}, not {wanted[name].dtype}")
    return faults
