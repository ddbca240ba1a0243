# %% [markdown]
# # 2. A ball in a valley
#
# Think of the cost C(v) as a landscape, and of v as a ball on it. A small move Δv changes the
# height by
#
# ΔC ≈ ∇C · Δv.
#
# We are free to choose the move. With Δv = −η∇C, for a small positive learning rate η,
#
# ΔC ≈ −η‖∇C‖²,
#
# which is never positive. Repeating that move is gradient descent.

# %%
import matplotlib.pyplot as plt
import numpy as np

import minigrad as mg
from minigrad import viz


def valley(x, y):
    return x**2 / 4 + (y - np.sin(x) / 2) ** 2


def roll(eta, steps):
    """The ball's path, and for each step the change of cost that was predicted and that came."""
    v = mg.Tensor([-3.0, 1.5], requires_grad=True)
    path, predicted, actual = [v.data], [], []
    for _ in range(steps):
        C = valley(*v)
        C.backward()
        predicted.append(-eta * np.sum(v.grad**2))
        v.data -= eta * v.grad
        v.grad = None  # or the next backward() would add to it
        actual.append(valley(*v.data) - C.item())
        path.append(v.data)
    return np.array(path), np.array(predicted), np.array(actual)


path, predicted, actual = roll(eta=0.1, steps=60)
print("step  predicted ΔC  actual ΔC")
for step in (0, 1, 2, 5, 10, 20, 40):
    print(f"{step:4}  {predicted[step]:12.5f}  {actual[step]:9.5f}")
assert np.all(actual < 0) and np.allclose(actual, predicted, rtol=0.15)

# %%
figure = plt.figure(figsize=(10, 4.2), layout="constrained")
figure.get_layout_engine().set(wspace=0.08)
region = {"xlim": (-3.5, 2), "ylim": (-2, 2)}
viz.plot_valley(valley, path, figure.add_subplot(1, 2, 1, projection="3d"), **region)
ax = figure.add_subplot(1, 2, 2, xlabel="step", ylabel="fall of the cost, −ΔC", yscale="log")
ax.plot(-predicted, label="predicted: η‖∇C‖²")
ax.plot(-actual, ".", label="actual")
ax.legend(frameon=False)
plt.show()

# %% [markdown]
# The prediction treats the ground as a tilted plane. What it leaves out is the curvature, which
# enters with η². So a step a tenth as long is predicted ten times as well, relative to its size.

# %%
errors = []
for eta in (0.1, 0.01, 0.001):
    _, (guess,), (change,) = roll(eta, steps=1)
    errors.append(abs(change / guess - 1))
    print(f"η = {eta:<5}  the prediction is off by {errors[-1]:.3%}")
assert np.allclose(np.divide(errors[:-1], errors[1:]), 10, rtol=0.1)
