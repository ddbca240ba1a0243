# %% [markdown]
# # 5. GD against SGD
#
# The cost is a mean over samples, and so is its gradient. Gradient descent (GD) reads all the data
# to take one exact step. Stochastic gradient descent (SGD) estimates the gradient from a mini-batch
# of m samples, and takes many rough steps for the same reading.
#
# We train the same network from the same start on handwritten digits, once in each way.

# %%
import matplotlib.pyplot as plt
import numpy as np

import minigrad as mg
from minigrad import data, nn, optim, viz

images, labels, test_images, test_labels = data.digits()
targets, test_targets = data.one_hot(labels, 10), data.one_hot(test_labels, 10)


def network():
    mg.seed(0)
    return nn.Sequential(nn.Linear(64, 30), nn.Sigmoid(), nn.Linear(30, 10), nn.Sigmoid())


def train(optimizer, epochs=100, **settings):
    net = network()
    rule = optimizer(net.parameters(), lr=3.0, **settings)
    watch = {"validation": (test_images, test_targets), "metrics": ["accuracy"], "progress": False}
    return mg.fit(net, nn.quadratic_cost, rule, images, targets, epochs, **watch)


gd, sgd = train(optim.GD), train(optim.SGD, batch_size=10)
for history in gd, sgd:
    print(f"{history.label:3}  test accuracy {history.metrics['accuracy'][-1]:.1%} at the end")
assert sgd.loss[2] < gd.loss[-1] and sgd.metrics["accuracy"][-1] > 0.95

# %% [markdown]
# Three epochs of SGD do more than a hundred of GD. An epoch is not a fair measure, though: one
# large matrix product costs less than many small ones. So we let GD run longer, and use a clock.

# %%
long_gd = train(optim.GD, epochs=600)
for history in long_gd, sgd:  # the first epoch also compiles the step, so count it as a typical one
    history.seconds[0] = np.median(history.seconds)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
viz.plot_history(gd, sgd, ax=left, metric="accuracy").set_title("per epoch")
viz.plot_history(long_gd, sgd, ax=right, metric="accuracy", x="seconds").set_title("per second")
plt.show()

# %% [markdown]
# ## How good is the estimate?
#
# A mini-batch gradient is the mean of m random draws, so its error falls as 1/√m. A hundred times
# the work buys only ten times the precision, and that is why small batches win.

# %%
net, rng = network(), np.random.default_rng(0)


def gradient(rows):
    net.zero_grad()
    nn.quadratic_cost(net(images[rows]), targets[rows]).backward()
    return np.concatenate([w.grad.ravel() for w in net.parameters()])


def error(m, trials=60):
    """The typical distance of a mini-batch gradient from the full one, relative to its length."""
    misses = [gradient(rng.choice(len(images), m)) - full for _ in range(trials)]
    return np.linalg.norm(misses) / np.sqrt(trials) / np.linalg.norm(full)


full = gradient(slice(None))
sizes = 2 ** np.arange(9)
errors = np.array([error(m) for m in sizes])
slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
print(f"the error falls as m to the power {slope:.2f}")
assert abs(slope + 0.5) < 0.05

_, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
ax.loglog(sizes, errors[0] / np.sqrt(sizes), label="1/√m")
ax.loglog(sizes, errors, "o", label="measured")
ax.set(xlabel="batch size m", ylabel="relative error of the gradient")
ax.legend(frameon=False)
plt.show()
