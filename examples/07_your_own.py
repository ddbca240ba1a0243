# %% [markdown]
# # 7. Your own optimizer, and your own operation
#
# ## An optimizer
#
# An optimizer is one method: from a parameter w and its gradient g to the new w. `h` holds the
# settings, and whatever the rule must remember is named in `slots`.
#
# This one keeps a running mean of the gradient and steps by its sign alone, so that a shallow
# direction moves as fast as a steep one. It is known as Signum.

# %%
import matplotlib.pyplot as plt
import numpy as np
from hypothesis import given, settings

import minigrad as mg
from minigrad import optim, viz
from minigrad.testing import POSITIVE, REAL, broadcastable_arrays


class Signum(optim.Optimizer):
    slots = ("mean",)

    def update(self, w, g, h, mean):
        mean = h.beta * mean + (1 - h.beta) * g
        return w - h.lr * np.sign(mean), mean


def ravine(x, y):
    return x**2 / 50 + 2 * y**2


paths = {
    "GD": viz.descend(ravine, (-4, 1), optim.GD, steps=45, lr=0.1),
    "Signum": viz.descend(ravine, (-4, 1), Signum, steps=45, lr=0.1, beta=0.5),
}
viz.plot_contours(ravine, paths)
plt.show()

distance = {name: np.linalg.norm(path[-1]) for name, path in paths.items()}
print({name: f"{d:.2f} from the minimum" for name, d in distance.items()})
assert distance["Signum"] < distance["GD"] / 10

# %% [markdown]
# The base class brings the rest: mini-batches, parameter groups, checkpoints, `fit` and `jit`.
#
# ## An operation
#
# Whatever you write in NumPy is differentiated already. `custom_vjp` is for what minigrad cannot
# see into, or should not. Here Newton's method finds the root z of z³ + pz = q. There is no need to
# differentiate its loop, as the equation itself gives (3z² + p) dz = dq − z dp.


# %%
def solve_cubic(q, p):
    z = q / p
    for _ in range(30):
        z = z - (z**3 + p * z - q) / (3 * z**2 + p)
    return z


def cubic_gradient(g, z, q, p):
    """From the gradient g of the result z to those of q and p."""
    slope = 3 * z**2 + p
    return g / slope, -g * z / slope


root = mg.custom_vjp(solve_cubic, cubic_gradient)
print("z³ + z = 10 at z =", root(10.0, 1.0), "and dz/dq =", mg.grad(root)(10.0, 1.0))

# %% [markdown]
# A wrong gradient raises no error. It only makes training mysteriously poor, so test it.
# `gradcheck` compares it with finite differences, and Hypothesis supplies inputs of many shapes
# that broadcast together. minigrad tests its own operations with these same strategies.


# %%
def check(operation):
    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(broadcastable_arrays(REAL, POSITIVE))
    def test(inputs):
        mg.gradcheck(operation, *inputs, order=2)

    test()


check(root)
print("the first and second derivatives are right")

# %% [markdown]
# A check is worth something only if it can fail. Lose a minus sign, and Hypothesis reports the
# simplest case that shows it.

# %%
careless = mg.custom_vjp(
    solve_cubic, lambda g, z, q, p: (g / (3 * z**2 + p), g * z / (3 * z**2 + p))
)
complaint = None
try:
    check(careless)
except AssertionError as error:
    complaint = str(error)
print(complaint)
assert complaint
