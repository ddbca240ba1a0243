"""The operations of a network, written out for the peers that offer only NumPy's and SciPy's."""

import numpy as np


class Plain:
    """Images are (batch, height, width, channels)."""

    def __init__(self, xp, special):
        self.xp, self.special, self.tanh = xp, special, xp.tanh

    def linear(self, x, w, b=None):
        return x @ w.T if b is None else x @ w.T + b

    def gelu(self, x):
        return 0.5 * x * (1 + self.special.erf(x * 0.5**0.5))

    def squared_error(self, a, y):
        return self.xp.sum((a - y) ** 2)

    def cross_entropy(self, logits, y):
        return self.xp.mean(self.special.logsumexp(logits, axis=1) - logits[np.arange(len(y)), y])

    def max_pool(self, x):
        n, h, w, c = x.shape
        x = x[:, : h - h % 2, : w - w % 2] if h % 2 or w % 2 else x
        return self.xp.max(x.reshape(n, h // 2, 2, w // 2, 2, c), axis=(2, 4))

    def flatten(self, x):
        return self.xp.transpose(x, (0, 3, 1, 2)).reshape(len(x), -1)

    def embedding(self, tokens, table):
        return table[tokens]

    def layer_norm(self, x, w, b):
        x = x - self.xp.mean(x, axis=-1, keepdims=True)
        return x * (self.xp.mean(x * x, axis=-1, keepdims=True) + 1e-5) ** -0.5 * w + b

    def attention(self, qkv):
        q, k, v = self.xp.transpose(qkv, (2, 0, 3, 1, 4))
        mask = np.triu(np.full((q.shape[2],) * 2, -1e30, np.float32), 1)
        scores = q @ self.xp.swapaxes(k, 2, 3) * q.shape[3] ** -0.5 + mask
        return self.xp.swapaxes(self.softmax(scores) @ v, 1, 2)
