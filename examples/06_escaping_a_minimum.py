# %% [markdown]
# # 6. Noise as a way out
#
# GD stops wherever the ground is level, even in a dip high above the true minimum. SGD never sees
# quite the same ground twice, as each mini-batch has a landscape of its own.
#
# To watch that, we fit the frequency w of a wave a = sin(wx) to samples of sin(3x). The cost has
# its minimum at w = 3, and shallow dips on both sides where the waves partly line up.

# %%
import matplotlib.pyplot as plt
import numpy as np

import minigrad as mg
from minigrad import nn, optim

x = np.linspace(-2, 2, 20).reshape(-1, 1)
y = np.sin(3 * x)


def cost(w, x=x, y=y):
    return nn.quadratic_cost(np.sin(w * x), y)


def train(optimizer, seed, epochs, **settings):
    """The frequency after each update, from a start that the seed picks in the dip near w = 6.5."""
    mg.seed(seed)
    w = mg.Tensor(np.random.default_rng(seed).uniform(6, 7.5), requires_grad=True)
    rule, path = optimizer([w], lr=0.5, **settings), [w.item()]
    for _ in range(epochs):
        for batch in rule.batches(x, y):
            rule.zero_grad()
            cost(w, *batch).backward()
            rule.step()
            path.append(w.item())
    return path


# %% [markdown]
# One run proves nothing about a random method, so we count over many seeds. Both methods get the
# same starts, the same learning rate and the same number of updates.

# %%
seeds = range(40)
runs = {
    "GD": np.array([train(optim.GD, seed, epochs=600) for seed in seeds]),
    "SGD": np.array([train(optim.SGD, seed, epochs=30, batch_size=1) for seed in seeds]),
}
escaped = {name: int(np.sum(abs(paths[:, -1] - 3) < 0.01)) for name, paths in runs.items()}
for name, count in escaped.items():
    print(f"{name:3} found w = 3 in {count} of {len(seeds)} runs")
assert escaped["GD"] == 0 and escaped["SGD"] > len(seeds) / 2

# %%
figure, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), sharey=True, width_ratios=(1, 3), layout="constrained"
)
ws = np.linspace(0, 13, 300)
left.plot([cost(w).item() for w in ws], ws, color="black")
left.set(xlabel="cost", ylabel="frequency w", ylim=(0, 13))
for name, colour in ("SGD", "#0072b2"), ("GD", "#d55e00"):
    right.plot(runs[name].T, color=colour, alpha=0.3, linewidth=0.8)
    right.plot([], color=colour, label=f"{name}: {escaped[name]} of {len(seeds)} reach w = 3")
right.set_xlabel("update")
right.legend(loc="lower right", frameon=False)
plt.show()

# %% [markdown]
# Why does the noise not throw SGD out of the true minimum too? In the dip, the samples disagree:
# each is fitted badly and pulls its own way, and only their mean is zero. At w = 3 every sample is
# fitted, so every gradient is zero and the noise is gone.
#
# It is no guarantee. The noise has no direction, and some runs wander off the other way.
