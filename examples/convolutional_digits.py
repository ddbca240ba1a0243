"""A convolutional network that reads handwritten digits.

python examples/convolutional_digits.py                  # the 8×8 digits that come with minigrad
python examples/convolutional_digits.py --data mnist --epochs 3
"""

import argparse
import math

import minigrad as mg
from minigrad import data, nn, optim


def stage(channels, filters):
    """Find local patterns, then keep the strongest of each 2×2 square: half the side remains."""
    return nn.Sequential(
        nn.Conv2d(channels, filters, 3, padding=1, bias=False),  # the batch norm has the bias
        nn.BatchNorm2d(filters),
        nn.ReLU(),
        nn.MaxPool2d(2),
    )


def network(side, classes):
    return nn.Sequential(
        nn.Unflatten(1, (1, side, side)),
        stage(1, 16),
        stage(16, 32),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * (side // 4) ** 2, classes),
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="digits", help="digits, mnist, fashion-mnist or a folder")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    try:
        images, labels, test_images, test_labels = digits = data.load(args.data)
    except data.DataError as error:
        parser.error(str(error))

    mg.seed(args.seed)
    net = network(math.isqrt(images.shape[1]), digits.classes)
    print(net)
    history = mg.fit(
        net,
        nn.cross_entropy,
        optim.Adam(net.parameters(), lr=3e-3),
        images,
        labels,
        epochs=args.epochs,
        validation=(test_images, test_labels),
        metrics=["accuracy"],
    )
    print(f"test accuracy: {history.metrics['accuracy'][-1]:.2%}")


if __name__ == "__main__":
    main()
