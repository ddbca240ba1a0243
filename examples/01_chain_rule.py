# %% [markdown]
# # 1. The chain rule and the graph
#
# Every operation on a tensor leaves a record of what it was given. The records form a graph, and
# `backward()` walks it from the result to the inputs, applying the chain rule at each stop.
#
# Our example is C = u · (u + x) with u = x². In full that is x⁴ + x³, so at x = 3 we expect
# dC/dx = 4x³ + 3x² = 135.

# %%
import minigrad as mg
from minigrad import viz

x = mg.Tensor(3.0, requires_grad=True, name="x")
u = x * x
s = u + x
C = u * s
u.name, s.name, C.name = "u", "s", "C"

graph = mg.draw(C)
print("wrote", viz.save(graph, "chain_rule.svg"))
graph  # noqa: B018

# %% [markdown]
# Black numbers were computed from left to right. Red ones are gradients, and go from right to left:
# each says how fast C changes with that tensor.
#
# Two rules make all of them.
#
# 1. **Along an edge, multiply.** An operation passes back its own gradient times its local
#    derivative. C = u · s passes 1 · u = 9 to s, and 1 · s = 12 to u.
# 2. **Where edges meet, add.** u reaches C directly and also through s, so ∂C/∂u = 12 + 9 = 21.
#
# Step through the pass with the buttons or the arrow keys.

# %%
page = viz.explain(C)
print("wrote", page.save("chain_rule.html"))
page  # noqa: B018

# %%
C.backward()
print(f"∂C/∂s = {s.grad}, ∂C/∂u = {u.grad}, ∂C/∂x = {x.grad}")
assert x.grad == 135

# %% [markdown]
# ## Why the order matters
#
# Here is the whole backward pass in five lines, with the local derivatives worked out by hand.

# %%
local = {
    "C": [("u", s.item()), ("s", u.item())],
    "s": [("u", 1), ("x", 1)],
    "u": [("x", x.item()), ("x", x.item())],
}


def backward(order):
    grad = {"C": 1, "s": 0, "u": 0, "x": 0}
    for node in order:
        for parent, derivative in local[node]:
            grad[parent] += grad[node] * derivative
    return grad["x"]


right, wrong = backward(["C", "s", "u"]), backward(["C", "u", "s"])
print(f"C, s, u gives {right}; C, u, s gives {wrong}")
assert right == 135 and wrong == 81

# %% [markdown]
# In the second order, u passed its gradient on when it had only the 12 from C. The 9 from s came
# too late, and 9 · 2x = 54 never reached x.
#
# A node must wait for everything that used it. Those were all made after it, so minigrad numbers
# the nodes as they are made and visits them from the highest number down.
