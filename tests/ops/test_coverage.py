"""Nothing that NumPy lets a tensor take over is forgotten, and the docs say what is there."""

import numpy as np
import pytest
import scipy.special

import minigrad as mg
from minigrad.core import OVERRIDES
from tests.ops import coverage


def test_every_name_of_numpy_is_supported_or_has_a_reason():
    assert coverage.unaccounted() == []


def test_no_reason_is_stale():
    supported = [name for name, f in coverage.overridable() if f in OVERRIDES]
    assert [name for name in supported if coverage.is_excused(name)] == []


def test_a_forgotten_name_is_noticed(monkeypatch):
    monkeypatch.delitem(OVERRIDES, np.linalg.qr)
    monkeypatch.delitem(OVERRIDES, np.cbrt)
    assert coverage.unaccounted() == ["cbrt", "linalg.qr"]


def test_the_page_is_up_to_date():
    assert coverage.PAGE.read_text(encoding="utf-8") == coverage.page(), coverage.__doc__


def test_at_least_270_functions_are_differentiable():
    assert sum(map(len, coverage.supported(flat=False).values())) >= 270


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (scipy.special.airy, "airy"),
        (lambda x: scipy.special.iv(x, 2.0), "iv in its order"),
        (lambda x: np.pad(x, 1, lambda *args: None), "pad with mode"),
        (lambda x: np.linalg.qr(x * np.eye(2), "raw"), "qr with mode='raw'"),
    ],
)
def test_what_is_unsupported_is_named(call, name):
    with pytest.raises(TypeError, match=f"{name}.*custom_vjp"):
        mg.grad(lambda x: np.sum(call(x)))(np.ones(2))
