"""The draws are well spread, independent, repeatable, and the same when compiled."""

import numpy as np
import pytest
from scipy import stats

import minigrad as mg
from minigrad import nn, random

pytestmark = pytest.mark.filterwarnings("error")
N = 100_000


@pytest.fixture(autouse=True)
def seeded():
    mg.seed(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_follow_their_distributions(dtype):
    u, z = random.uniform(-1, 3, N, dtype), random.normal(2, 3, N, dtype)
    assert u.dtype == z.dtype == dtype
    assert stats.kstest(u, "uniform", (-1, 4)).pvalue > 0.001
    assert stats.kstest(z, stats.norm(2, 3).cdf).pvalue > 0.001


def test_integers_and_booleans_are_fair():
    assert stats.chisquare(np.bincount(random.integers(-3, 4, N) + 3, minlength=7)).pvalue > 0.001
    # Were one word of 32 bits scaled to this span, multiples of 3 would come up twice as often.
    assert stats.chisquare(np.bincount(random.integers(3 * 2**30, size=N) % 3)).pvalue > 0.001
    shares = random.bernoulli([0, 0.3, 1], (N, 3)).mean(0)
    assert shares.tolist() == [0, pytest.approx(0.3, abs=0.006), 1]


def test_neighbours_in_place_in_time_and_in_seed_are_independent():
    in_time = np.array([random.uniform(size=50) for _ in range(2000)])
    in_seed = np.array([(mg.seed(n), random.uniform(size=50))[1] for n in range(2000)])
    for u in (in_time, in_time.T, in_seed):
        cells = 16 * (16 * u[::2]).astype(int) + (16 * u[1::2]).astype(int)
        assert stats.chisquare(np.bincount(cells.ravel(), minlength=256)).pvalue > 0.001


def everything():
    weight = nn.Linear(2, 1).weight.tolist()
    return weight, random.generator().integers(9, size=3, dtype="u4").tolist(), random.normal()


def test_a_seed_or_a_state_repeats_both_streams():
    first, state, second = everything(), random.get_state(), everything()
    assert all(a != b for a, b in zip(first, second))
    mg.seed(0)
    assert everything() == first
    mg.seed(1)
    random.set_state(state)
    assert everything() == second


def test_a_bad_state_changes_nothing():
    state, expected = random.get_state(), everything()
    other = random.get_state() | {"counter": np.zeros(3)}
    random.set_state(state)
    with pytest.raises(ValueError, match=r"float64\[3\]"):
        random.set_state(other)
    assert everything() == expected


def test_compiled_draws_are_the_eager_ones_and_follow_a_new_seed():
    def draw():
        exact = random.uniform(size=37), random.uniform(dtype=np.float64)
        return (
            *exact,
            random.integers(-5, 10**9, 9),
            random.bernoulli(0.3, 40),
            random.normal(size=5),
        )

    runs = []
    for f in (draw, mg.jit(draw, strict=True)):
        runs.append([])
        for n in (1, 2):
            mg.seed(n)
            runs[-1] += [f() for _ in range(3)]
    assert f.compiled.traces == 1
    for eager, compiled in zip(*runs):
        np.testing.assert_equal(compiled[:-1], eager[:-1])
        np.testing.assert_allclose(compiled[-1], eager[-1], atol=1e-5)


def test_gradients_reach_the_mean_and_the_scale():
    noise = random.normal(size=3)
    mg.seed(0)
    gradients = mg.grad(lambda m, s: random.normal(m, s, 3).sum(), (0, 1))(1.0, 2.0)
    assert gradients == (3, pytest.approx(noise.sum()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.seed(-1), "negative"),
        (lambda: random.integers(3, 3), r"\[3, 3\)"),
        (lambda: random.bernoulli(1.5), "between 0 and 1"),
        (lambda: random.uniform(size=-1), "size"),
        (lambda: random.normal(np.zeros((2, 1)), size=3), "do not fit"),
        (lambda: random.normal(dtype=int), "float32 or float64"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
