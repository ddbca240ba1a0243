"""What to write for a name from PyTorch or autograd, so that the error for it names the fix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


def _table(fixes: dict[str, str]) -> dict[str, str]:
    return {name: fix for names, fix in fixes.items() for name in names.split()}


_NO_DEVICES = "nothing, since all runs on the CPU"
_IN_PLACE = {
    "add_ sub_ mul_ div_": "t += x or t.data += x, and so on",
    "zero_ fill_ copy_": "t[...] = x, or t.grad = None for a gradient",
    "normal_ uniform_": "nn.init.normal_(t) or nn.init.uniform_(t)",
    "clamp clamp_": "np.clip",
    "norm": "np.linalg.norm",
}
ARRAY = _table(_IN_PLACE)
TENSOR = ARRAY | _table(
    {
        "view": "t.reshape(shape)",
        "unsqueeze": "np.expand_dims(t, axis)",
        "permute": "t.transpose(axes)",
        "t": "t.T",
        "expand": "np.broadcast_to(t, shape)",
        "chunk split": "np.split(t, parts, axis)",
        "gather": "np.take_along_axis(t, indices, axis)",
        "masked_fill": "np.where(mask, value, t)",
        "softmax log_softmax": "mg.softmax(t, axis) or mg.log_softmax(t, axis)",
        "pow": "t ** n",
        "mm bmm matmul": "t @ u",
        "numel": "t.size",
        "dim": "t.ndim",
        "clone": "t.copy()",
        "float double long to": "t.astype(dtype)",
        "cpu cuda contiguous": _NO_DEVICES + " in any layout",
        "requires_grad_": "t.requires_grad = True",
    }
)
PACKAGE = _table(
    {
        "from_numpy as_tensor": "mg.Tensor(array)",
        "randn randn_like": "mg.random.normal(size=shape)",
        "rand rand_like": "mg.random.uniform(size=shape)",
        "manual_seed": "mg.seed(n)",
        "cat": "mg.concatenate(tensors, axis)",
        "clamp": "mg.clip",
        "inference_mode": "mg.no_grad()",
        "utils": "optimizer.batches(inputs, targets) for a data loader",
        "elementwise_grad": "mg.vmap(mg.grad(f))",
        "make_vjp make_jvp hessian_vector_product": "mg.vjp, mg.jvp or mg.hvp",
        "primitive defvjp": "mg.custom_vjp(forward, backward)",
        "check_grads": "mg.gradcheck(f, *inputs)",
    }
)
LAYERS = _table(
    {
        "utils": "optim.clip_grad_norm_ or optim.clip_grad_value_",
        "BCELoss binary_cross_entropy": "nn.binary_cross_entropy_with_logits, with no sigmoid",
        "ParameterList ParameterDict": "a plain list or dict",
        "one_hot": "mg.data.one_hot(labels, classes)",
        "pad": "np.pad",
    }
)


def annotate(error: TypeError) -> None:
    """Python's own words for PyTorch's `t.size(0)` name neither the cause nor the fix."""
    if str(error) == "'int' object is not callable" and not hasattr(error, "__notes__"):
        error.add_note("If that is t.size: it counts entries, as in NumPy. Write t.shape[axis].")


def missing(owner: str, name: str, fixes: dict[str, str]) -> NoReturn:
    advice = f"; in its place write {fixes[name]}" if name in fixes else ""
    raise AttributeError(f"{owner} has no attribute {name!r}{advice}")


class _Absent:
    """An attribute that is not there. A `__getattr__` would slow down all those that are."""

    def __init__(self, owner: str, name: str, fixes: dict[str, str]) -> None:
        self.about = owner, name, fixes

    def __get__(self, instance: Any, cls: type | None = None) -> NoReturn:
        missing(*self.about)


def hinting(owner: str, fixes: dict[str, str]) -> Callable[[type[T]], type[T]]:
    """A class decorator: asking an instance for a name in `fixes` says what to write instead."""

    def decorate(cls: type[T]) -> type[T]:
        for name in fixes:
            setattr(cls, name, _Absent(owner, name, fixes))
        cls.__dir__ = lambda self: [  # type: ignore[method-assign]
            name for name in object.__dir__(self) if name not in fixes
        ]
        return cls

    return decorate
