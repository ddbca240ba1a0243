"""Losses: their values by hand, what they refuse, and what their means are taken over."""

import math
from functools import partial

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from tests.nn.cases import normal

pytestmark = pytest.mark.filterwarnings("error")
bce = nn.binary_cross_entropy_with_logits


@pytest.fixture(params=["eager", "compiled"])
def evaluate(request):
    """The value and gradient of a loss. Compiled, from a replay rather than from the trace."""

    def run(loss, output, target):
        f, args = mg.value_and_grad(loss), (np.array(output, float), np.array(target))
        if request.param == "compiled":
            f = mg.jit(f, strict=True)
            f(*args)
        result = f(*args)
        assert request.param == "eager" or f.compiled.traces == 1
        return result

    return run


def test_the_quadratic_cost_sums_over_outputs_and_averages_over_samples(evaluate):
    value, gradient = evaluate(nn.quadratic_cost, [[1, 2, 3], [0, 0, 4]], np.zeros((2, 3)))
    assert value == 30 / 4 and gradient.tolist() == [[0.5, 1, 1.5], [0, 0, 2]]
    mg.gradcheck(nn.quadratic_cost, normal(4, 3), normal(4, 3))


def test_distances_by_hand():
    a, y = [0.5, -3], [0, 0]
    assert nn.mse_loss(a, y) == 4.625
    assert nn.l1_loss(a, y) == nn.smooth_l1_loss(a, y, beta=0) == 1.75
    assert nn.huber_loss(a, y, "none").tolist() == [0.125, 2.5]


def test_unsigned_integers_do_not_wrap_around():
    assert nn.mse_loss(np.uint8([0]), np.uint8([200])) == 40_000


def test_a_large_float16_batch_does_not_overflow():
    z = np.ones((100_000, 2), np.float16)
    assert nn.mse_loss(z, 3 * z) == 4 and nn.l1_loss(z, 3 * z) == 2
    assert nn.cross_entropy(z, np.zeros(len(z), int)) == pytest.approx(math.log(2), rel=1e-5)


def test_a_masked_class_costs_nothing(evaluate):
    value, gradient = evaluate(nn.cross_entropy, [[1, 1, -np.inf]], [[0.25, 0.75, 0]])
    assert value == pytest.approx(math.log(2))
    np.testing.assert_allclose(gradient, [[0.25, -0.25, 0]])


def test_an_ignored_row_stays_out_even_if_it_is_nan(evaluate):
    value, gradient = evaluate(nn.cross_entropy, [[0, 0], [np.nan, 1]], [1, -100])
    assert value == pytest.approx(math.log(2))
    np.testing.assert_allclose(gradient, [[0.5, -0.5], [0, 0]])


def test_with_every_label_ignored_there_is_no_loss(evaluate):
    value, gradient = evaluate(nn.cross_entropy, [[1, 2]], [-100])
    assert value == 0 and not gradient.any()


def test_huge_logits(evaluate):
    value, gradient = evaluate(nn.cross_entropy, [[2000, 0]], [1])
    assert value == 2000 and gradient.tolist() == [[1, -1]]
    value, gradient = evaluate(bce, [-800, 0, np.inf, -np.inf], [1, 1, 1, 0])
    assert value == pytest.approx((800 + math.log(2)) / 4)
    assert gradient.tolist() == [-0.25, -0.125, 0, 0]


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_plain_labels_give_what_their_probabilities_do(reduction):
    z, labels = np.arange(12.0).reshape(4, 3) ** 0.5, np.array([2, 0, 1, 2], np.uint8)
    for transform in mg.value_and_grad, mg.hessian:
        f = transform(partial(nn.cross_entropy, reduction=reduction))
        for ours, general in zip(f(z, labels), f(z, np.eye(3)[labels])):
            np.testing.assert_allclose(ours, general, atol=1e-14)


def test_classes_on_the_last_axis():
    z, labels = normal(2, 3, 3), np.array([[0, 1, 2], [2, 2, 0]], np.uint8)
    expected = nn.cross_entropy(z.reshape(6, 3), labels.ravel())
    assert nn.cross_entropy(z, labels, axis=-1) == pytest.approx(expected)


@pytest.mark.parametrize("loss", [nn.quadratic_cost, nn.mse_loss, nn.l1_loss, nn.huber_loss, bce])
def test_shapes_must_match_and_batches_hold_something(loss):
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        loss(np.ones((3, 1)), np.ones(3))
    with pytest.raises(ValueError, match="empty"):
        loss(np.ones((0, 3)), np.ones((0, 3)))


@pytest.mark.parametrize("label", [-1, 3])
@pytest.mark.parametrize("wrapper", [lambda f: f, partial(mg.jit, strict=True)])
def test_labels_out_of_range(wrapper, label):
    loss, z = wrapper(nn.cross_entropy), np.zeros((2, 3))
    assert loss(z, np.array([0, 2])) == pytest.approx(loss(z, np.array([1, 1])))
    with pytest.raises(ValueError, match=f"from 0 to 2, but got {label}"):
        loss(z, np.array([0, label]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: nn.cross_entropy(z, [0.0, 1.0]), r"integer labels.*float64 of shape \(2,\)"),
        (lambda z: nn.cross_entropy(z, [[0], [1]]), r"int64 of shape \(2, 1\)"),
        (lambda z: nn.cross_entropy(z, z + 2), "between 0 and 1"),
        (lambda z: nn.cross_entropy(z[:, :1], [0, 0]), "one class"),
        (lambda z: nn.cross_entropy(z, [0, 1], [1.0]), r"weight must have shape \(3,\)"),
        (lambda z: nn.cross_entropy(z, [0, 1], label_smoothing=10), "label_smoothing"),
        (lambda z: nn.mse_loss(z, z, reduction="avg"), "reduction must be one of"),
        (lambda z: bce(z, z - 1), "run from -1.0"),
        (lambda z: bce(z[0], z[0], np.ones((3, 1))), "does not broadcast"),
        (lambda z: nn.loss_weight(nn.MSELoss(reduction="sum"), z), "only if the loss is a mean"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(np.zeros((2, 3)))


LABELS, WEIGHT = np.array([0, 1, 2, 2, 1, 1, 0]), [1, 0.1, 5]


@pytest.mark.parametrize(
    ("loss", "targets"),
    [
        (nn.mse_loss, normal(7, 3)),
        (nn.cross_entropy, np.array([-100, -100, 2, -100, 1, 1, 0])),
        (partial(nn.cross_entropy, weight=WEIGHT), np.eye(3)[LABELS]),
        (partial(nn.cross_entropy, weight=WEIGHT, ignore_index=1), LABELS),
        (partial(nn.nll_loss, weight=WEIGHT), LABELS),
        (nn.CrossEntropyLoss(WEIGHT, ignore_index=0, label_smoothing=0.3), LABELS),
    ],
)
def test_the_weighted_mean_over_chunks_is_the_loss_of_the_whole(loss, targets):
    z, chunks = normal(7, 3), [slice(2), slice(2, 7)]
    weigh = mg.jit(partial(nn.loss_weight, loss), strict=True)
    weights = [float(weigh(targets[chunk])) for chunk in chunks]
    parts = [float(loss(z[chunk], targets[chunk])) for chunk in chunks]
    assert np.average(parts, weights=weights) == pytest.approx(float(loss(z, targets)))
