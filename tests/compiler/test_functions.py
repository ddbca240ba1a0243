"""The vector exp, log, tanh, sin and their kin, against NumPy in a higher precision."""

import numpy as np
import pytest

import minigrad as mg
from tests.compiler.test_fuzz import X86, narrowed

ULPS = {np.exp: 1.5, np.expm1: 2.5, np.log: 1.5, np.log1p: 2, np.tanh: 3.5, np.sin: 3, np.cos: 3}


def arguments(dtype):
    """Every magnitude, the middling ones densely, the hard places, and the special values."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    magnitudes = 2 ** random.uniform(info.minexp - info.nmant, info.maxexp - 0.01, 40_000)
    near_one = 1 + random.normal(size=4000) * 2 ** random.uniform(-info.nmant, 0, 4000)
    quarter_turns = np.pi / 2 * np.r_[1:3800, random.integers(1, 600_000, 4000)]
    parts = [random.uniform(0, top, 20_000) for top in (2, 30, 110, 760, 6e3, 1e6)]
    special = [0, np.inf, np.nan, 1, info.max, info.smallest_subnormal, np.log(info.max)]
    x = np.concatenate([magnitudes, near_one, quarter_turns, *parts, special]).astype(dtype)
    return np.concatenate([x, -x])


@pytest.mark.parametrize("processor", ["this", *X86])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_within_a_few_ulp(dtype, processor, monkeypatch):
    if processor in X86:
        narrowed(monkeypatch, processor)
    x = arguments(dtype)
    compiled = mg.jit(lambda x: [f(x) for f in ULPS], strict=True)
    compiled(x)
    for (f, limit), got in zip(ULPS.items(), compiled(x), strict=True):
        exact = f(x.astype(np.longdouble))
        due = exact.astype(dtype)
        ordinary = np.isfinite(due) & (x != 0)
        np.testing.assert_array_equal(got[~ordinary], due[~ordinary], f.__name__)
        np.testing.assert_array_equal(np.signbit(got[x == 0]), np.signbit(due[x == 0]))
        spacing = np.spacing(np.minimum(abs(due), np.nextafter(np.finfo(dtype).max, 0)))
        assert (abs(got - exact) / spacing)[ordinary].max() <= limit, f.__name__


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "i8", "u8", "f4", "f8"])
@np.errstate(all="ignore")
def test_each_exact_map_on_awkward_values(dtype):
    from minigrad.compiler.native.maps import MAPS, SCALAR_MAPS

    values = [0, 1, 2, 7, 31, 64, 100, -1, -8, 127, -128]
    values += [np.nan, np.inf, -np.inf, 0.5, -2.5, 1e-40] * dtype.startswith("f")
    x, y = np.meshgrid(*[np.array(values).astype(dtype)] * 2)
    ufuncs = [getattr(np, name, None) for name in MAPS if name not in SCALAR_MAPS]
    ufuncs = [
        f
        for f in ufuncs
        if isinstance(f, np.ufunc)
        and f not in (*ULPS, np.logaddexp)
        and np.dtype(dtype).kind in MAPS[f.__name__][0]
    ]

    def all_of_them(x, y):
        casts = [x.astype(t) for t in ("?", "f4", "f8", *("i1", "u8") * (dtype[0] != "f"))]
        return [f(*(x, y)[: f.nin]) for f in ufuncs] + casts

    compiled = mg.jit(all_of_them, strict=True)
    compiled(x, y)
    assert compiled.compiled.replays[0].is_native
    for got, due in zip(compiled(x, y), all_of_them(x, y), strict=True):
        np.testing.assert_array_equal(got, due, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_logaddexp_and_powers(dtype):
    values = np.array([0, 1e-9, 0.7, -3, 40, -900, 900, np.inf, -np.inf, np.nan], dtype)
    x, y = np.meshgrid(values, values)

    def f(x, y):
        return [np.logaddexp(x, y), *(x**n for n in (0.5, -1, 2, 3, 4))]

    for got, due in zip(mg.jit(f, strict=True)(x, y), f(x, y), strict=True):
        np.testing.assert_allclose(got, due, rtol=8 * np.finfo(dtype).eps)
