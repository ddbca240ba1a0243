import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from minigrad import nn, optim

pytestmark = pytest.mark.filterwarnings("error")  # above all, none of a fallback from compiled code
fit = functools.partial(mg.fit, progress=False)

rng = np.random.default_rng(0)
X = rng.integers(0, 4, size=(50, 3)).astype(np.float32)
LABELS = X.argmax(1)
Y = np.eye(3, dtype=np.float32)[LABELS]


def network(*middle):
    mg.seed(0)
    return nn.Sequential(nn.Linear(3, 4), *middle, nn.Tanh(), nn.Linear(4, 3))


def weights(net):
    return np.concatenate([x.ravel() for x in net.state_dict().values()])


def trained(*data, loss=nn.mse_loss, **options):
    net = network()
    history = fit(net, loss, optim.SGD(net.parameters(), 0.1, batch_size=25), *data, **options)
    return net, history


def by_hand(net, loss, optimizer, x, y, epochs, after_step=lambda: None):
    for _ in range(epochs):
        for a, b in optimizer.batches(x, y):
            optimizer.zero_grad()
            loss(net(a), b).backward()
            optimizer.step()
            after_step()


@pytest.mark.parametrize("loss", [nn.cross_entropy, nn.CrossEntropyLoss(reduction="sum")])
def test_fit_is_the_loop_that_one_would_write(loss):
    ends = []
    for train in by_hand, fit:
        net = network(nn.Dropout(0.2), nn.BatchNorm1d(4)).double()
        sgd = optim.SGD(net.parameters(), 0.01, momentum=0.9, batch_size=8, max_grad_norm=3.0)
        train(net, loss, sgd, X.astype(float), LABELS, 3)
        ends.append(weights(net))
    assert_allclose(*ends, atol=1e-10)


@pytest.mark.parametrize("rule", [optim.GD, functools.partial(optim.SGD, batch_size=3)])
def test_the_short_last_batch_counts_by_its_size(rule):
    w, losses = mg.Tensor(1.0, requires_grad=True), [1, 1, 1, 1, 1, 1, 8]
    history = fit(
        lambda x: w * x, lambda a, y: a.mean(), rule([w], 0.0), losses, losses, 5, chunk_size=3
    )
    assert history.loss == pytest.approx([2] * 5)


IGNORING = np.where(np.arange(50) < 17, -100, LABELS)
CLASS_WEIGHTS = np.array([1.0, 5.0, 0.2])
AWKWARD = {
    "ignored labels": (nn.cross_entropy, IGNORING),
    "class weights": (nn.CrossEntropyLoss(CLASS_WEIGHTS), LABELS),
    "hidden weights": (lambda a, y: nn.cross_entropy(a, y, CLASS_WEIGHTS), LABELS),
    "a sum": (nn.MSELoss(reduction="sum"), Y),
    "a hidden sum": (lambda a, y: ((a - y) ** 2).sum(), Y),
    "a root": (lambda a, y: np.sqrt(nn.mse_loss(a, y)), Y),
    "batch statistics": (nn.mse_loss, Y),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_gd_on_large_data_takes_the_step_of_the_whole(name, monkeypatch):
    monkeypatch.setattr(mg.training.loop, "CHUNK_ROWS", 16)
    (loss, y), ends = AWKWARD[name], []
    for train in by_hand, fit:
        net = network(*[nn.BatchNorm1d(4)] * (name == "batch statistics")).double()
        train(net, loss, optim.GD(net.parameters(), 0.01), X.astype(float), y, 2)
        ends.append(weights(net))
    assert_allclose(*ends, atol=1e-12)


def test_a_strided_memory_map_is_never_held_whole(tmp_path):
    data = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (40_000, 101))
    data[:] = 0.01
    net = nn.Linear(100, 1)
    for optimizer in optim.GD(net.parameters()), optim.SGD(net.parameters(), batch_size=500):
        x, y = data[:, 1:], data[:, :1]
        fit(net, nn.mse_loss, optimizer, x, y)  # compiles
        tracemalloc.start()
        fit(net, nn.mse_loss, optimizer, x, y, validation=(x, y))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < data.nbytes / 8


FORMS = {
    "float64": lambda a: a.astype(np.float64),
    "uint8": lambda a: a.astype(np.uint8),
    "big-endian": lambda a: a.astype(">f4"),
    "lists": lambda a: a.tolist(),
    "rows": list,
    "tensor": mg.Tensor,
    "frame": lambda a: pd.DataFrame(a, index=range(len(a), 0, -1)),
    "mixed frame": lambda a: pd.DataFrame(a).astype({0: "Int64", 1: object}),
}


@pytest.fixture(scope="module")
def reference():
    return weights(trained(X, Y, 2)[0])


@pytest.mark.parametrize("form", FORMS)
def test_data_in_any_form_trains_alike_in_float32(form, reference):
    def loss(a, y):
        assert a.dtype == np.float32
        return nn.mse_loss(a, y)

    net, _ = trained(FORMS[form](X), FORMS[form](Y), 2, loss=loss)
    assert_allclose(weights(net), reference, atol=1e-6)


def test_bytes_stay_tokens():
    net = nn.Embedding(3, 3)
    adam = optim.Adam(net.parameters(), 0.3, batch_size=25)
    tokens = LABELS.astype(np.uint8)
    history = fit(net, nn.cross_entropy, adam, tokens, pd.Series(LABELS), 9, metrics="accuracy")
    assert history.metrics["accuracy"][-1] == 1


class Loader:
    def __init__(self, batches):
        self.batches, self.passes = batches, 0

    def __iter__(self):
        self.passes += 1
        yield from self.batches


def test_batches_are_taken_as_they_come():
    batches, net = [(X[:30], Y[:30]), (X[30:], Y[30:])], network()
    for x, y in batches * 2:
        by_hand(net, nn.mse_loss, optim.GD(net.parameters(), 0.1), x, y, 1)
    loader = Loader(batches)
    found, history = trained(loader, epochs=2, validation=batches)
    assert_allclose(weights(found), weights(net), atol=1e-6)
    assert history.val_loss[-1] == pytest.approx(nn.mse_loss(net(X), Y).item(), rel=1e-5)
    assert loader.passes == 2


def test_gd_takes_one_step_from_all_batches():
    ends = []
    for data in (X, Y), ([(X[:7], Y[:7]), (X[7:], Y[7:])],):
        net = network()
        fit(net, nn.mse_loss, optim.GD(net.parameters(), 0.1), *data, epochs=2)
        ends.append(weights(net))
    assert_allclose(*ends, atol=1e-6)


def spoiled(a, value):
    a = a.astype(np.float64)
    a[41, 1] = value
    return a


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, Y[:49]), {}, "inputs have 50 and the targets have 49"),
        ((X[:0], Y[:0]), {}, "no data"),
        (([],), {}, "no data"),
        ((spoiled(X, np.nan), Y), {}, "inputs hold NaN in row 41"),
        ((X, spoiled(Y, -np.inf)), {}, "targets hold an infinity in row 41"),
        ((spoiled(X, 1e300), Y), {}, "row 41, too large for float32"),
        ((pd.DataFrame(spoiled(X, np.nan)).convert_dtypes(), Y), {}, "NaN in row 41"),
        (([(X, Y), (spoiled(X, np.nan), Y)],), {}, "inputs of batch 2 hold NaN"),
        ((X[:, :2], Y), {}, r"rows have shape \(2,\).*3 features"),
        ((X, Y[:, :2]), {}, "loss cannot take these targets"),
        ((X, ["cat"] * 50), {}, "targets must be numbers"),
        (([[1, 2, 3], [1]], Y[:2]), {}, "not a table of numbers"),
        ((np.ma.masked_equal(X, 0), Y), {}, "mask"),
        ((X,), {}, "targets are missing"),
        ((iter([(X, Y)]),), {}, "only once"),
        ((X, Y), {"validation": (X[:, :2], Y)}, "validation inputs whose rows"),
        ((X, Y), {"validation": (X, Y[1:])}, "validation targets have 49"),
        ((X, Y), {"validation": (spoiled(X, np.nan), Y)}, "validation inputs hold NaN"),
        ((pd.DataFrame(X), Y), {"validation": (pd.DataFrame(X)[[2, 0, 1]], Y)}, "in the order"),
        ((X, Y), {"validation": 0.2}, "validation targets are missing"),
        ((X, Y), {"metrics": ["acuracy"]}, "acuracy"),
        ((X, Y), {"epochs": 1.5}, "epochs"),
        ((X, Y), {"patience": 0}, "patience"),
        ((X, Y), {"loss": nn.MSELoss}, "parentheses"),
        ((X, Y), {"loss": nn.MSELoss(reduction="none")}, "one number"),
    ],
)
def test_mistakes_are_named_before_training(data, options, message):
    net, options = network(), dict(options)
    loss = options.pop("loss", nn.mse_loss)
    with pytest.raises((ValueError, TypeError), match=message):
        fit(net, loss, optim.SGD(net.parameters(), 0.1), *data, **options)
    assert_array_equal(weights(net), weights(network()))


def test_an_optimizer_of_another_model_is_refused():
    with pytest.raises(ValueError, match="another model"):
        fit(network(), nn.mse_loss, optim.SGD(network().parameters()), X, Y)


@pytest.mark.parametrize(
    ("start", "rows", "message"),
    [
        (
            150.5,
            100,
            "cost turned NaN or infinite at step 52 of epoch 2; try a lower learning rate",
        ),
        (-1.0, 100, "before any update"),
    ],
)
def test_divergence_says_when(start, rows, message):
    w = mg.Tensor(start, requires_grad=True)  # falls by 1 a step, and its root fails below 0
    sgd, ones = optim.SGD([w], 1.0, batch_size=1), np.ones(rows)
    with pytest.raises(FloatingPointError, match=message):
        fit(lambda x: w * x, lambda a, y: (a + np.sqrt(a.detach())).mean(), sgd, ones, ones, 3)


def test_an_overflow_in_the_very_last_update_is_not_missed():
    net = network()
    with pytest.raises(FloatingPointError, match="parameter turned NaN or infinite by step 1"):
        fit(net, nn.mse_loss, optim.GD(net.parameters(), 1e38), X, 1e6 * Y)


def test_validation_and_metrics_see_all_samples_in_eval_mode():
    net, x, labels = network(nn.Dropout(0.5)), np.tile(X, (7, 1)), np.tile(IGNORING, 7)
    metrics = {"accuracy": "accuracy", "median": lambda a, y: np.median(a)}
    sgd = optim.SGD(net.parameters(), 0.1, batch_size=25)
    history = fit(net, nn.cross_entropy, sgd, X, LABELS, 2, validation=(x, labels), metrics=metrics)
    assert net.training
    a = net.eval()(x).data
    assert history.val_loss[1] == pytest.approx(nn.cross_entropy(a, labels).item(), rel=1e-5)
    assert history.metrics["accuracy"][1] == np.mean((a.argmax(1) == labels)[labels >= 0])
    assert history.metrics["median"][1] == pytest.approx(np.median(a), rel=1e-5)
    assert len(history.seconds) == 2 and history.label == "SGD" and "val_loss=" in repr(history)


def test_only_training_steps_leave_a_mark_on_a_buffer():
    class Counting(nn.Module):
        def __init__(self):
            self.register_buffer("rows", 0)

        def forward(self, x):
            self.rows.data = self.rows.data + len(x)
            return x

    net = network(Counting())
    fit(net, nn.mse_loss, optim.SGD(net.parameters(), batch_size=25), X, Y, 2, validation=(X, Y))
    assert net[1].rows.item() == 100


def test_accuracy_refuses_to_guess():
    assert mg.training.accuracy([[0, 1], [np.nan, 0]], [[0, 1], [1, 0]]) == 0.5
    for outputs, targets in ((4, 1), (4, 1)), ((4, 3), (4, 1)), ((4, 3, 3), (4, 3)):
        with pytest.raises(ValueError, match="cannot tell the classes"):
            mg.training.accuracy(np.zeros(outputs), np.zeros(targets))


def test_a_model_in_eval_mode_trains_and_a_part_set_to_eval_stays():
    net = network(nn.BatchNorm1d(4))
    sgd = optim.SGD(net.parameters(), batch_size=25)
    net[1].eval()
    fit(net, nn.mse_loss, sgd, X, Y)
    assert not net[1].running_mean.data.any()
    fit(net.eval(), nn.mse_loss, sgd, X, Y)
    assert net[1].running_mean.data.all() and not net.training


def test_early_stopping_ends_with_the_best_weights():
    w, ones = mg.Tensor(0.0, requires_grad=True), np.ones(4)  # w goes 0.5, 0.75, 0.875, ... to 1
    gd, validation = optim.GD([w], 0.25), (ones, 0.76 * ones)
    history = fit(
        lambda x: w * x, nn.mse_loss, gd, ones, ones, 50, validation=validation, patience=3
    )
    assert (len(history.loss), w.item()) == (5, 0.75)


def test_a_callback_stops_only_by_true():
    assert len(trained(X, Y, 9, callback=lambda h: len(h.loss) == 3 or "go on")[1].loss) == 3


@pytest.mark.parametrize(
    ("every", "rates"), [("epoch", [0.4, 0.2, 0.1]), ("step", [0.4, 0.1, 0.025])]
)
def test_schedules_and_later_calls_compile_nothing_new(every, rates):
    net = network()
    sgd = optim.SGD(net.parameters(), 0.4, batch_size=25)
    options = {"schedule": optim.lr_scheduler.ExponentialLR(sgd, 0.5), "schedule_every": every}
    first = fit(net, nn.mse_loss, sgd, X, Y, 2, **options)
    step = sgd.stepper.step
    second = fit(net, nn.mse_loss, sgd, X, Y, 1, **options)
    assert first.lr + second.lr == pytest.approx(rates)
    assert sgd.stepper.step is step and step.compiled.traces == 1


def test_gradient_norms_are_those_of_the_epochs_mean_gradient():
    net = network()
    sgd = optim.SGD(net.parameters(), 0.0, batch_size=8)
    history = fit(net, nn.mse_loss, sgd, X, Y, 2, gradient_norms=True)
    nn.mse_loss(net(X), Y).backward()
    for path, w in net.named_parameters():
        assert_allclose(history.gradient_norms[path], [np.linalg.norm(w.grad)] * 2, rtol=1e-5)


def test_old_gradients_do_not_count_and_none_are_left(reference):
    net = network()
    net(X).sum().backward()
    fit(net, nn.mse_loss, optim.SGD(net.parameters(), 0.1, batch_size=25), X, Y, 2)
    assert_array_equal(weights(net), reference)
    fit(net, nn.mse_loss, optim.SGD(net[2].parameters(), batch_size=25), X, Y)
    assert all(w.grad is None for w in net.parameters())


def test_a_step_method_of_ones_own_is_called():
    class Positive(optim.SGD):
        def step(self):
            super().step()
            for w in self.parameters:
                w.data = np.maximum(w.data, 0)

    net = network()
    fit(net, nn.mse_loss, Positive(net.parameters(), batch_size=25), X, Y)
    assert weights(net).min() == 0


def test_the_bar_shows_the_cost(capsys):
    history = trained(X, Y, 3, progress=True)[1]
    shown = capsys.readouterr().err
    assert "epoch 3/3" in shown and "6/6" in shown and f"loss={history.loss[-1]:.3g}" in shown


@pytest.mark.parametrize("method", [optim.GD, optim.SGD])
def test_a_model_and_a_loss_that_write_to_their_input_leave_the_data_alone(method):
    def centre(x):
        x -= 1.5
        return x

    def from_one(logits, labels):
        labels -= 1
        return nn.cross_entropy(logits, labels)

    def run(model, loss, x, y):
        optimizer = method(model.parameters(), lr=0.1)
        return fit(model, loss, optimizer, x, y, 3, validation=(x, y))

    x, y = X.copy(), LABELS + 1
    found = run(nn.Sequential(centre, network()), from_one, x, y)
    due = run(network(), nn.cross_entropy, X - 1.5, LABELS)
    assert_array_equal(x, X)
    assert_array_equal(y, LABELS + 1)
    assert_allclose([found.loss, found.val_loss], [due.loss, due.val_loss], rtol=1e-5)


def test_a_callback_may_answer_with_a_tensor():
    assert len(trained(X, Y, epochs=5, callback=lambda _: mg.Tensor(1.0) < 2)[1].loss) == 1


def test_ignored_labels_count_in_no_measure():
    loss = nn.CrossEntropyLoss(ignore_index=0)
    net, history = trained(X, LABELS, loss=loss, metrics="accuracy")
    right = net(X).numpy().argmax(1) == LABELS
    assert history.metrics["accuracy"] == [right[LABELS != 0].mean()]

    x, y = np.tile(X, (8, 1)), np.where(np.arange(400) < 200, -100, np.tile(LABELS, 8))
    net, history = trained(X, LABELS, loss=lambda a, b: nn.cross_entropy(a, b), validation=(x, y))
    assert_allclose(history.val_loss, nn.cross_entropy(net(x), y).item(), rtol=1e-5)


def test_a_validation_frame_needs_the_same_columns():
    ours, other = (pd.DataFrame(X, columns=list(names)) for names in ("abc", "acd"))
    with pytest.raises(ValueError, match="columns"):
        trained(ours, Y, validation=(other, Y))
