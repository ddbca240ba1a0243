"""Find wrong labels by the gradient of each sample's cost, all from one pass with `vmap`."""

import numpy as np

import minigrad as mg

SAMPLES, MISLABELLED = 300, 10


def cost(model, x, label):
    """The cross-entropy of one sample."""
    return -mg.log_softmax(model["w"] @ x + model["b"])[label]


def main():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=SAMPLES)
    x = 4 * np.eye(3, 5)[labels] + rng.normal(size=(SAMPLES, 5))
    wrong = rng.choice(SAMPLES, MISLABELLED, replace=False)
    labels[wrong] = (labels[wrong] + 1) % 3

    # The model is shared, and the samples are mapped: each gradient gains an axis in front.
    per_sample = mg.vmap(mg.grad(cost), in_axes=(None, 0, 0))
    model = {"w": np.zeros((3, 5)), "b": np.zeros(3)}
    for _ in range(100):
        grads = per_sample(model, x, labels)
        model = {name: w - 0.2 * grads[name].mean(axis=0) for name, w in model.items()}

    # A trained model is still pulled hard by the samples that contradict the rest.
    pull = np.linalg.norm(per_sample(model, x, labels)["w"], axis=(1, 2))
    found = np.intersect1d(np.argsort(pull)[-MISLABELLED:], wrong).size
    print(f"{found} of the {MISLABELLED} largest gradients belong to wrong labels")
    return found


if __name__ == "__main__":
    main()
