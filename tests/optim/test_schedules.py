import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import optim
from minigrad.optim import lr_scheduler as lr


def warm_cosine(o):
    return lr.SequentialLR(o, [lr.LinearLR(o, 0.0, 1.0, 2), lr.CosineAnnealingLR(o, 3)], [2])


CASES = {
    "step": (lambda o: lr.StepLR(o, 2, 0.5), [8, 8, 4, 4, 2, 2]),
    "milestones": (lambda o: lr.MultiStepLR(o, [1, 4], 0.5), [8, 4, 4, 4, 2, 2]),
    "exponential": (lambda o: lr.ExponentialLR(o, 0.5), [8, 4, 2, 1, 0.5, 0.25]),
    "cosine": (lambda o: lr.CosineAnnealingLR(o, 3), [8, 6, 2, 0, 2, 6]),
    "warm-up": (lambda o: lr.LinearLR(o, 0.25, total_iters=3), [2, 4, 6, 8, 8, 8]),
    "lambda": (lambda o: lr.LambdaLR(o, lambda t: 1 / (1 + t)), 8 / np.arange(1, 7)),
    "sequence": (warm_cosine, [0, 4, 8, 6, 2, 0]),
}


def two_groups():
    a, b = (mg.Tensor(0.0, requires_grad=True) for _ in range(2))
    return optim.SGD([{"params": a}, {"params": b, "lr": 4}], 8), a, b


@pytest.mark.parametrize("where", ["eager", "outside", "inside"])
@pytest.mark.parametrize("name", CASES)
def test_the_rates_that_are_used(name, where):
    make, rates = CASES[name]
    sgd, a, b = two_groups()
    schedule = make(sgd)

    def step():
        (-a - b).backward()
        sgd.step()
        sgd.zero_grad()
        if where == "inside":
            schedule.step()

    step = step if where == "eager" else mg.jit(step, strict=True)
    path = []
    for _ in rates:
        step()
        path.append((a.item(), 2 * b.item()))
        if where != "inside":
            schedule.step()
    assert_allclose(path, np.cumsum([rates, rates], axis=1).T, atol=1e-12)
    assert schedule.last_epoch == len(rates)
    assert where == "eager" or step.compiled.traces == 1


def test_schedules_multiply_and_respect_an_assigned_rate():
    sgd = two_groups()[0]
    schedules = lr.ExponentialLR(sgd, 0.5), lr.StepLR(sgd, 2, 0.1)
    for _ in range(2):
        for schedule in schedules:
            schedule.step()
    assert sgd.lr == pytest.approx(8 / 4 / 10)
    sgd.lr = 6
    schedules[0].step()
    assert schedules[0].get_last_lr() == pytest.approx([3, 1.5])


def test_a_cosine_takes_over_from_a_warm_up_that_was_made_with_it():
    for warm_up, floor in [(lambda o: lr.LinearLR(o, 0.01, total_iters=3), 2), (from_zero, 0)]:
        sgd = two_groups()[0]
        first, cosine, rates = warm_up(sgd), lr.CosineAnnealingLR(sgd, 3, floor), []
        for schedule in [first] * 3 + [cosine] * 3:
            schedule.step()
            rates.append(sgd.lr)
        assert_allclose(rates[2:], floor + (8 - floor) * np.array([1, 0.75, 0.25, 0]), atol=1e-12)


def from_zero(o):
    return lr.LambdaLR(o, lambda t: min(1, t / 3))


def test_a_second_lambda_starts_from_the_first_rate():
    sgd = two_groups()[0]
    lr.LambdaLR(sgd, lambda t: 1 - t).step()
    assert sgd.lr == 0
    assert lr.LambdaLR(sgd, [lambda t: 1, lambda t: 0.5]).get_last_lr() == [8, 2]


def test_a_later_schedule_starts_from_an_assigned_rate():
    sgd = two_groups()[0]
    lr.StepLR(sgd, 2)
    sgd.lr = 2
    lr.LinearLR(sgd, 0, total_iters=2).step()
    assert sgd.lr == 1


def test_a_group_that_is_added_follows_the_schedule():
    sgd = two_groups()[0]
    schedule = lr.ExponentialLR(sgd, 0.5)
    schedule.step()
    sgd.add_param_group({"params": mg.Tensor(0.0, requires_grad=True), "lr": 6})
    schedule.step()
    assert schedule.get_last_lr() == pytest.approx([2, 1, 3])


def test_a_schedule_is_part_of_its_optimizers_state():
    first, second = two_groups()[0], two_groups()[0]
    ahead, behind = warm_cosine(first), warm_cosine(second)
    for _ in range(3):
        ahead.step()
    second.load_state_dict(first.state_dict())
    behind.step()
    assert second.lr == pytest.approx(2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda o: lr.StepLR(o, 0), "step_size"),
        (lambda o: lr.ExponentialLR(o, -1), "gamma"),
        (lambda o: lr.LambdaLR(o, lambda t: -1), "lr must"),
        (lambda o: lr.SequentialLR(o, [lr.StepLR(o, 1)], [3]), "milestones"),
        (lambda o: lr.SequentialLR(o, [lr.StepLR(two_groups()[0], 1)], []), "this optimizer"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make(two_groups()[0])
