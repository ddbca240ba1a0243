"""What layers do at the edges: ties, masks, modes, odd dtypes and bad input."""

import math

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.ops.erf import erf
from tests.nn.cases import normal

pytestmark = pytest.mark.filterwarnings("error")


def test_convolution_by_its_definition():
    x, w, b = normal(2, 3, 5, 6), normal(4, 3, 2, 3), normal(4)
    y = nn.conv2d(x, w, b, stride=(1, 2))
    assert type(y) is np.ndarray and y.shape == (2, 4, 4, 2)
    for n, f, i, j in np.ndindex(y.shape):
        window = x[n, :, i : i + 2, 2 * j : 2 * j + 3]
        assert y[n, f, i, j] == pytest.approx(np.sum(window * w[f]) + b[f])


def test_ties_in_a_pool_share_the_gradient():
    x = np.array([[[6.0, 1, 6, 6]]])
    assert mg.grad(lambda x: nn.max_pool1d(x, 4).sum())(x).tolist() == [[[1 / 3, 0, 1 / 3, 1 / 3]]]


def test_padding_never_wins_a_pool_and_nan_always_does():
    assert nn.max_pool1d(np.array([[-5, -7]]), 2, padding=1).tolist() == [[-5, -7]]
    np.testing.assert_equal(nn.max_pool1d([[1, np.nan, 2, 3]], 2), [[np.nan, 3]])


@pytest.mark.parametrize("dtype", [np.float64, np.uint8, bool])
def test_data_is_cast_to_the_layer(dtype):
    x = np.ones((2, 3, 3), dtype)
    for layer in [nn.Linear(3, 1), nn.Conv1d(3, 1, 2), nn.LayerNorm(3), nn.BatchNorm1d(3)]:
        np.testing.assert_array_equal(layer(x).data, layer(x.astype("f4")).data, strict=True)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(3, 2), (3,)),
        (nn.Linear(3, 2), (2, 3)),
        (nn.Conv1d(2, 2, 2), (2, 3)),
        (nn.LayerNorm(3), (3,)),
        (nn.Sequential(nn.Linear(3, 3), nn.GELU(), nn.SiLU(), nn.ELU(), nn.LeakyReLU()), (3,)),
        (nn.LSTMCell(3, 2), (3,)),
    ],
)
@pytest.mark.parametrize("wrapper", [lambda f: f, mg.jit])
def test_a_masked_sample_stays_out_even_if_it_is_nan(layer, shape, wrapper):
    @wrapper
    def gradients(x):
        layer.zero_grad()
        y = layer(x)
        (y[0] if isinstance(y, tuple) else y)[0].sum().backward()
        return [p.grad for p in layer.parameters()]

    x = normal(2, *shape)
    clean = gradients(x)
    x[1] = np.nan
    for a, b in zip(gradients(x), clean):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=False)


def test_changing_the_input_afterwards_changes_no_gradient():
    for layer in nn.Linear(3, 1, bias=False), nn.Conv1d(1, 1, 3, bias=False):
        x = np.array([[1, 2, 3]], np.float32)
        y = layer(x)
        x[:] = 50
        y.sum().backward()
        assert layer.weight.grad.ravel().tolist() == [1, 2, 3]


def test_dropout_drops_its_share_and_keeps_the_mean():
    mg.seed(0)
    layer, x = nn.Dropout(0.25), mg.Tensor(np.ones(100_000, np.float32), requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, np.float32(4 / 3).item()}
    assert np.mean(y.data == 0) == pytest.approx(0.25, abs=0.005)
    np.testing.assert_array_equal(x.grad, y.data, strict=True)
    assert layer.eval()(x) is x
    assert not nn.dropout(np.full(9, np.inf), 1).any()
    planes = nn.dropout2d(np.ones((4, 8, 3, 3)))
    assert set(planes.sum((2, 3)).ravel()) == {0, 18}


def test_compiled_dropout_and_batch_norm_follow_the_seed_and_the_mode():
    def run(wrapper):
        mg.seed(3)
        net = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout())
        f, x = wrapper(lambda x: net(x).detach()), np.arange(8.0).reshape(4, 2)
        modes = [True, True, True, False, False, True]
        return np.array([(net.train(mode), f(x))[1].numpy() for mode in modes])

    eager = run(lambda f: f)
    assert (eager[0] != eager[1]).any() and (eager[3] == eager[4]).all()
    np.testing.assert_allclose(run(lambda f: mg.jit(f, strict=True)), eager, atol=1e-5)


def test_a_checkpointed_block_redraws_no_mask_and_counts_no_batch_twice():
    def run(wrapper):
        mg.seed(0)
        net = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout())
        x = mg.Tensor(np.arange(16.0).reshape(8, 2) ** 2, requires_grad=True)
        wrapper(net)(x).sum().backward()
        return [x.grad, *net.state_dict().values(), mg.random.uniform()]

    for a, b in zip(run(mg.checkpoint), run(lambda f: f)):
        np.testing.assert_allclose(a, b, rtol=1e-5)


def test_a_compiled_recurrent_layer_sees_a_replaced_weight():
    layer = nn.RNN(1, 1, nonlinearity="relu", bias=False)
    f = mg.jit(lambda x: layer(x)[0].detach(), strict=True)
    for w in (2, 3, 4):
        layer.weight_ih_l0 = nn.Parameter(np.float32([[w]]))
        assert f(np.ones((1, 1))).item() == w


def test_stacked_layers_drop_between_them_only_in_training():
    mg.seed(0)
    x, deep, shallow = normal(3, 2, 4), nn.GRU(4, 8, 2, dropout=0.5), nn.GRU(4, 8, dropout=0.5)
    assert (deep(x)[0] != deep(x)[0]).any()
    assert (shallow(x)[0] == shallow(x)[0]).all()
    assert (deep.eval()(x)[0] == deep(x)[0]).all()


def test_batch_norm_tracks_the_unbiased_variance_also_in_plain_arrays():
    mean, var = np.zeros(1), np.ones(1)
    y = nn.batch_norm([[1.0], [5.0]], mean, var, training=True, momentum=0.5, eps=0)
    assert (y.tolist(), mean.item(), var.item()) == ([[-1], [1]], 1.5, 4.5)


def test_layer_norm_of_equal_values_is_finite():
    assert not nn.layer_norm(np.full(4, 1e4, np.float32)).any()
    assert np.isfinite(mg.grad(lambda x: nn.layer_norm(x)[0])(np.ones(4))).all()


def test_the_padding_row_starts_at_zero_and_gets_no_gradient():
    layer = nn.Embedding(3, 1, padding_idx=1)
    layer(np.array([2, 1, 2], np.uint8)).sum().backward()
    assert layer.weight[1].item() == 0 and layer.weight.grad.ravel().tolist() == [0, 0, 2]
    assert nn.Embedding.from_pretrained([[4.0], [5.0]])([1]).tolist() == [[5]]


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_raises_when_compiled_too(index):
    layer = nn.Embedding(3, 2)
    f = mg.jit(lambda i: layer(i).detach(), strict=True)
    f(np.array([0, 2])), f(np.array([0, 2]))
    with pytest.raises(IndexError, match="from 0 to 2"):
        f(np.array([0, index]))


def test_causal_attention_is_a_running_mean_when_all_keys_are_alike():
    ones, v = np.ones((1, 1, 3, 2)), np.array([[3.0], [5], [10]])
    np.testing.assert_allclose(nn.attention(ones, ones, v, causal=True).ravel(), [3, 4, 6])


@pytest.mark.parametrize("mask", [[[True, False], [False, False]], [[0, -np.inf], [-np.inf] * 2]])
def test_a_query_that_sees_nothing_gives_zeros_and_a_hidden_key_no_nan(mask):
    k, v = np.array([[1.0], [np.nan]]), np.array([[3.0], [5.0]])
    q = mg.Tensor([[1.0], [2.0]], requires_grad=True)
    y = nn.attention(q, k, v, mask=mask)
    y.sum().backward()
    assert y.tolist() == [[3], [0]] and q.grad.tolist() == [[0], [0]]


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 5), (np.float64, 3)])
def test_erf_is_accurate(dtype, ulps):
    x = np.concatenate([np.linspace(-7, 7, 20_001), np.geomspace(1e-30, 1e30, 2001)]).astype(dtype)
    exact = np.array([math.erf(value) for value in x.tolist()])
    assert erf(x).dtype == dtype
    assert np.max(abs(erf(x) - exact) / np.spacing(abs(exact).astype(dtype))) <= ulps
    np.testing.assert_equal(erf(np.array([np.inf, -np.inf, np.nan], dtype)), [1, -1, np.nan])


@pytest.mark.parametrize("f", [nn.gelu, nn.silu, lambda x: nn.gelu(x, "tanh")])
def test_smooth_rectifiers_saturate_exactly(f):
    x = np.array([-1e6, 0, 1e6], np.float32)
    assert f(x).tolist() == [0, 0, 1e6]
    assert mg.grad(lambda x: f(x).sum())(x).tolist() == [0, 0.5, 1]


ones = np.ones


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Linear(3, 2)(ones((5, 4))), r"3 features.*\(5, 4\)"),
        (lambda: nn.Linear(3, 2)(ones(3, complex)), "complex128"),
        (lambda: nn.Linear(3, 2.5), "out_features must be a positive integer"),
        (lambda: nn.linear(ones((2, 3)), ones((2, 3)), ones((2, 1))), "bias must have shape"),
        (lambda: nn.Conv2d(3, 2, 1)(ones((1, 8, 8, 3))), "take 3 channels.*has 8"),
        (lambda: nn.Conv2d(1, 2, 1)(ones((5, 784))), r"height, width\).*\(5, 784\)"),
        (lambda: nn.Conv2d(1, 2, 5)(ones((1, 1, 4, 9))), r"\(5, 5\) does not fit.*\(4, 9\)"),
        (lambda: nn.Conv2d(3, 2, 1, groups=2), "must divide"),
        (lambda: nn.Conv2d(1, 1, 3, 2, "same"), "stride of 1"),
        (lambda: nn.Conv2d(1, 1, 3, padding=-1), "padding must be"),
        (lambda: nn.Conv1d(1, 1, 1, padding=2, padding_mode="reflect")(ones((1, 2))), "too wide"),
        (lambda: nn.max_pool2d(ones((1, 4, 4)), 2, padding=2), "at most half"),
        (lambda: nn.Dropout(25), "between 0 and 1"),
        (lambda: nn.LayerNorm(1)(ones((2, 3))), r"\(1,\).*\(2, 3\)"),
        (lambda: nn.layer_norm(ones((2, 3)), (3,)), "no shape"),
        (lambda: nn.BatchNorm1d(3)(ones((1, 3))), "two values or more"),
        (lambda: nn.BatchNorm2d(3)(ones((2, 3))), "takes 4 axes"),
        (lambda: mg.vmap(nn.BatchNorm1d(3))(ones((4, 2, 3))), "under vmap"),
        (lambda: nn.Embedding(3, 2)([1.0]), "integer indices"),
        (lambda: nn.Softmax()(ones((2, 2, 2))), "needs dim="),
        (lambda: nn.GRU(2, 3)(ones((4, 5, 2)), ones((1, 1, 3))), r"shape \(1, 5, 3\)"),
        (lambda: nn.GRU(2, 3)(ones((0, 5, 2))), "at least one time"),
        (lambda: nn.LSTM(2, 3)(ones((4, 2)), ones((2, 1, 3))), r"pair \(h, c\)"),
        (lambda: nn.MultiheadAttention(6, 4), "must divide"),
        (lambda: nn.attention(*ones((3, 2, 2)), mask=ones((2, 2), int)), "astype"),
        (lambda: nn.attention(*ones((3, 2, 2)), mask=ones((4, 2, 2))), "does not fit"),
        (lambda: nn.MultiheadAttention(2, 1)(*ones((3, 4, 1, 2)), ones((4, 1))), r"\(1, 4\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_a_large_batch_is_convolved_in_pieces_to_the_same_effect(groups, monkeypatch):
    inputs = normal(7, 4, 6, 5), normal(4, 4 // groups, 3, 3), normal(4)

    def cost(x, w, b):
        return np.sum(np.sin(nn.conv2d(x, w, b, padding=1, groups=groups)) * x)

    value, grads = mg.value_and_grad(cost, (0, 1, 2))(*inputs)
    monkeypatch.setattr(nn.sliding, "PIECE", 12_000)
    pieces = []
    nn.sliding.in_pieces(lambda x: pieces.append(len(x)) or x, inputs[0], 9)
    assert len(pieces) > 1 and sum(pieces) == 7
    again, again_grads = mg.value_and_grad(cost, (0, 1, 2))(*inputs)
    for got, due in zip((again, *again_grads), (value, *grads), strict=True):
        np.testing.assert_allclose(got, due, rtol=1e-10, atol=1e-12)


IN_PLACE = [nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SiLU, nn.Dropout, nn.Dropout2d]


@pytest.mark.parametrize("layer", IN_PLACE)
@pytest.mark.parametrize("run", [lambda f: f, mg.jit(strict=True)], ids=["eager", "compiled"])
def test_inplace_changes_the_input_even_if_the_result_is_dropped(layer, run):
    in_place, plain = layer(inplace=True), layer()

    def dropped(x):
        y = 2 * x
        in_place(y[1:])
        return np.sum(y * x)

    def kept(x):
        return np.sum(np.concatenate([2 * x[:1], plain(2 * x[1:])]) * x)

    x, found = normal(3, 4, 2, 2), []
    for f in (dropped, kept):
        mg.seed(0)
        found.append(run(mg.value_and_grad(f))(x))
    for got, due in zip(*found, strict=True):
        np.testing.assert_allclose(got, due)


def test_inplace_on_an_array_and_on_a_parameter():
    x = np.array([-1.0, 2.0])
    assert nn.functional.relu(x, inplace=True) is x and x.tolist() == [0, 2]
    with pytest.raises(RuntimeError, match="leaf"):
        nn.relu(nn.Parameter([-1.0]), inplace=True)
    with pytest.raises(ValueError, match="does not fit in place"):
        nn.leaky_relu(np.array([-1, 2]), inplace=True)
