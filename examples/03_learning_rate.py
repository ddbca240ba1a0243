# %% [markdown]
# # 3. The learning rate: too small, right, too large
#
# Take the bowl C = (x² + 10y²) / 2. Its gradient is (x, 10y), so one step of descent multiplies x
# by 1 − η and y by 1 − 10η.
#
# Both must shrink. The steep direction sets a limit: beyond η = 2/10, each step overshoots the
# floor and lands higher on the other side. The shallow direction sets the pace.

# %%
import matplotlib.pyplot as plt
import numpy as np

from minigrad import optim, viz


def bowl(x, y):
    return (x**2 + 10 * y**2) / 2


start, steps = (-4.0, 1.0), 25
rates = {"too small": 0.01, "right": 0.16, "too large": 0.205}
paths = {name: viz.descend(bowl, start, optim.GD, steps, lr=eta) for name, eta in rates.items()}

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
for ax, (name, path) in zip(axes, paths.items()):
    viz.plot_contours(bowl, path, ax, xlim=(-4.5, 1.5), ylim=(-3.6, 3.6))
    ax.set_title(f"{name}: η = {rates[name]}")
    ax.label_outer()
plt.show()

# %%
left = {name: bowl(*path[-1]) / bowl(*start) for name, path in paths.items()}
for name, share in left.items():
    print(f"{name:9}  after {steps} steps the cost is {share:.2g} times what it was")
assert left["right"] < 0.001 and 0.3 < left["too small"] < 1 < left["too large"]

# %% [markdown]
# ## Every rate at once
#
# The best rate lies just short of the cliff: at 2/11, where both directions shrink equally fast.
# For a network nobody knows the curvature beforehand, but the shape of this curve is typical.
# Raise η until the cost stops falling, and then back off.

# %%
etas = np.linspace(0.005, 0.215, 43)
final = np.array([bowl(*viz.descend(bowl, start, optim.GD, steps, lr=eta)[-1]) for eta in etas])
best = etas[final.argmin()]
print(f"the best of these rates is {best:.3f}; 2/11 = {2 / 11:.3f}")
assert abs(best - 2 / 11) < 0.01

_, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.semilogy(etas, final, ".-")
ax.axvline(2 / 10, color="gray", linestyle="--")
ax.set(xlabel="learning rate η", ylabel=f"cost after {steps} steps")
plt.show()
