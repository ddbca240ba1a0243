"""A program in PyTorch's manner: a conditional variational autoencoder, with a loop by hand."""

import copy

import numpy as np

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn, optim


class Autoencoder(nn.Module):
    def __init__(self, latent=4):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 4, kernel_size=3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(4),
            nn.SiLU(inplace=True),
            nn.Flatten(),
            nn.Dropout(p=0.1),
            nn.Linear(in_features=64, out_features=2 * latent),
        )
        self.digit = nn.Embedding(10, 8)
        self.decoder = nn.Sequential(nn.Linear(latent + 8, 32), nn.SiLU(), nn.Linear(32, 64))
        self.apply(self._initialize)

    @staticmethod
    def _initialize(module):
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            nn.init.zeros_(module.bias)

    def decode(self, z, labels):
        return self.decoder(mg.concatenate([z, self.digit(labels)], axis=1))

    def forward(self, x, labels):
        mean, log_variance = mg.split(self.encoder(x.reshape(-1, 1, 8, 8)), 2, axis=1)
        z = mean
        if self.training:
            z = z + (0.5 * log_variance).exp() * mg.random.normal(size=mean.shape)
        return self.decode(z, labels), mean, log_variance


def negative_bound(model, x, labels):
    logits, mean, log_variance = model(x, labels)
    misfit = F.binary_cross_entropy_with_logits(logits, x, reduction="sum")
    divergence = 0.5 * mg.sum(mean**2 + log_variance.exp() - 1 - log_variance)
    return (misfit + divergence) / x.shape[0]


@mg.no_grad()
def evaluate(model, x, labels):
    model.eval()
    return negative_bound(model, x, labels).item()


def train(wrap, epochs):
    x, y, test_x, test_y = map(mg.Tensor, mg.data.digits())
    mg.seed(0)
    model = Autoencoder()
    optimizer = optim.AdamW(model.parameters(), lr=1e-2, weight_decay=1e-3, batch_size=64)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)

    @wrap
    def step(images, labels):
        optimizer.zero_grad(set_to_none=True)
        loss = negative_bound(model, images, labels)
        loss.backward()
        optim.clip_grad_norm_(model.parameters(), max_norm=5.0)
        optimizer.step()
        return loss

    losses, best, lowest = [], None, float("inf")
    for _ in range(epochs):
        model.train()
        losses += [step(images, labels).item() for images, labels in optimizer.batches(x, y)]
        scheduler.step()
        if (loss := evaluate(model, test_x, test_y)) < lowest:
            best, lowest = copy.deepcopy(model.state_dict()), loss
    model.load_state_dict(best)
    return model, losses


def test_it_learns_to_draw_each_digit(tmp_path):
    model, losses = train(lambda f: f, epochs=5)
    assert losses[-1] < 0.7 * losses[0]

    mg.save(tmp_path / "autoencoder.safetensors", model)
    mg.load(tmp_path / "autoencoder.safetensors", restored := Autoencoder())
    with mg.no_grad():
        drawn = mg.sigmoid(restored.decode(mg.zeros((10, 4)), mg.arange(10))).numpy()
    x, y, _, _ = mg.data.digits()
    typical = np.stack([x[y == digit].mean(0) for digit in range(10)])
    assert np.linalg.norm(drawn[:, None] - typical, axis=2).argmin(1).tolist() == list(range(10))


def test_compiled_it_takes_the_same_path():
    np.testing.assert_allclose(
        train(mg.jit(strict=True), epochs=3)[1], train(lambda f: f, epochs=3)[1], rtol=1e-3
    )
