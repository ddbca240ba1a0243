# %% [markdown]
# # 4. The quadratic cost and its gradient, three ways
#
# A layer of sigmoid neurons computes z = wx + b and a = σ(z). On n samples with wanted outputs y,
# its quadratic cost is
#
# C(w, b) = 1/(2n) Σₓ ‖y − a‖².
#
# To descend we need ∂C/∂w and ∂C/∂b. We will find them in three ways, and compare.

# %%
import numpy as np

import minigrad as mg
from minigrad import viz

rng = np.random.default_rng(0)
n = 4
x, y = rng.normal(size=(n, 3)), rng.integers(0, 2, size=(n, 2)).astype(float)  # a sample a row
w, b = rng.normal(size=(2, 3)), rng.normal(size=2)


def cost(w, b):
    a = mg.sigmoid(x @ w.T + b)
    return np.sum((y - a) ** 2) / (2 * n)


# %% [markdown]
# ## By hand
#
# ∂C/∂a = (a − y)/n and σ′ = a(1 − a), so the gradient at z is δ = (a − y) · a(1 − a) / n. A bias
# moves z one for one, and a weight moves it in proportion to its input. Each serves all samples,
# so their parts add up: ∂C/∂b = Σₓ δ and ∂C/∂w = Σₓ δ xᵀ.

# %%
a = mg.sigmoid(x @ w.T + b)
delta = (a - y) * a * (1 - a) / n
by_hand = {"w": delta.T @ x, "b": delta.sum(axis=0)}

# %% [markdown]
# ## By finite differences
#
# Nudge one number up and down, and see what the cost does. This needs no calculus, which makes it
# a good judge. But it runs the network twice for every parameter, and it is only approximate.


# %%
def differences(f, v, h=1e-6):
    nudges = h * np.eye(v.size).reshape(v.size, *v.shape)
    return np.reshape([(f(v + nudge) - f(v - nudge)) / (2 * h) for nudge in nudges], v.shape)


by_differences = {
    "w": differences(lambda w: cost(w, b), w),
    "b": differences(lambda b: cost(w, b), b),
}

# %% [markdown]
# ## By `backward()`
#
# The same function, given tensors. One pass forward and one back give every derivative, however
# many parameters there are. Look for δ in the picture: it is the gradient of the sigmoid's input.

# %%
W, B = mg.Tensor(w, requires_grad=True, name="w"), mg.Tensor(b, requires_grad=True, name="b")
C = cost(W, B)
C.name = "C"
C.backward()
by_backward = {"w": W.grad, "b": B.grad}

graph = mg.draw(C)
print("wrote", viz.save(graph, "quadratic_cost.svg"))
graph  # noqa: B018

# %%
for name, exact in by_hand.items():
    print(f"∂C/∂{name} =\n{exact}")
    print(f"  finite differences are off by {abs(by_differences[name] - exact).max():.0e}")
    print(f"  backward() is off by {abs(by_backward[name] - exact).max():.0e}")
    assert np.allclose(by_differences[name], exact, rtol=0, atol=1e-8)
    assert np.allclose(by_backward[name], exact, rtol=0, atol=1e-15)
