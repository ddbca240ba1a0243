import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def complaint(action, **options):
    with pytest.raises(FloatingPointError) as caught, mg.detect_anomaly(**options):
        action()
    return str(caught.value)


@pytest.fixture
def x():
    return mg.Tensor([0.0, 1.0, 4.0], requires_grad=True, name="x")


def test_forward_names_the_first_operation_its_line_and_its_inputs(x):
    def model():
        bad = np.sqrt(x - 2)
        return np.log(bad)

    text = complaint(model)
    assert text.startswith("sqrt made NaN in the forward pass")
    assert __file__ in text and "bad = np.sqrt(x - 2)" in text
    assert "input 1: shape (3,), -2 to 2" in text and "2 NaN" in text


def test_backward_names_the_line_of_the_forward_operation(x):
    def model():
        root = np.sqrt(x)
        (root * 2).sum().backward()

    text = complaint(model)
    assert text.startswith("the derivative of sqrt made an infinity in the backward pass")
    assert "root = np.sqrt(x)" in text and "input 1 (x): shape (3,), 0 to 4" in text
    assert x.grad is None


def test_backward_blames_the_origin_and_not_what_passed_it_on(x):
    text = complaint(lambda: np.sqrt(np.sin(x * x / 10)).sum().backward())
    assert text.startswith("the derivative of sqrt made an infinity")


def test_a_graph_from_outside_the_block_has_no_line(x):
    assert "run the forward pass inside" in complaint(np.sqrt(x).sum().backward)


def test_an_overflow_where_paths_meet():
    x = mg.Tensor(1e-300, requires_grad=True, name="x")
    text = complaint(lambda: (x * 1e308 + x * 1e308).backward())
    assert "adding up" in text and "an infinity" in text


def test_nan_in_the_data_is_told_from_nan_that_is_made(x):
    assert complaint(lambda: x * np.array([1, np.nan, 1])).startswith("multiply was given NaN")


def test_a_mask_of_infinities_is_no_anomaly_but_a_new_infinity_beside_it_is(x):
    mask = np.array([-np.inf, 0, 0])
    with mg.detect_anomaly():
        mg.softmax(x + mask)[1].backward()
    assert np.isfinite(x.grad).all()
    assert complaint(lambda: (x + mask) * 1e308).startswith("multiply made an infinity")


def test_masked_nans_pass_when_only_gradients_are_checked(x):
    with mg.detect_anomaly(forward=False):
        np.where(x > 3, np.sqrt(x - 3), 0).sum().backward()
    assert x.grad.tolist() == [0, 0, 0.5]


@pytest.mark.parametrize(
    "transform", [mg.grad, mg.hessian, mg.jit, lambda f: mg.grad(mg.checkpoint(f))]
)
def test_it_sees_through_transforms(transform, x):
    assert complaint(lambda: transform(lambda v: np.log(v).sum())(x)).startswith("log made")


def test_a_nan_that_a_rule_absorbs_is_no_anomaly():
    with mg.detect_anomaly():
        assert np.isfinite(mg.hessian(np.linalg.norm)(np.zeros(3))).all()


def test_it_sees_into_fit():
    net, data = nn.Linear(1, 1), np.full((4, 1), 1e30, np.float32)
    sgd = optim.SGD(net.parameters(), lr=0.1)
    text = complaint(lambda: mg.fit(net, nn.mse_loss, sgd, data, data, progress=False))
    assert "made an infinity in the forward pass" in text and "mg.fit(" in text


def test_it_ends_with_its_block(x):
    complaint(lambda: 1 / x)
    assert np.isinf((1 / x).data[0])
