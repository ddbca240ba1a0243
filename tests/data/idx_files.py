"""Small data sets written as IDX files."""

import gzip
import struct

import numpy as np

TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS = NAMES = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
]


def header(*shape):
    return struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape)


def arrays(train=12, test=5, shape=(3, 4)):
    rng = np.random.default_rng(0)
    sizes = [(256, (train, *shape)), (10, train), (256, (test, *shape)), (10, test)]
    return [rng.integers(top, size=size, dtype=np.uint8) for top, size in sizes]


def write(folder, rename=str, layers=0, **sizes):
    """Write the four files, each gzipped `layers` times, and return the folder."""
    for name, array in zip(NAMES, arrays(**sizes)):
        contents = header(*array.shape) + array.tobytes()
        for _ in range(layers):
            contents = gzip.compress(contents)
        path = folder / rename(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    return folder


def assert_read_back(dataset):
    for found, array in zip(dataset, arrays(), strict=True):
        images = array.ndim == 3
        expected = array.reshape(-1, 12) / np.float32(255) if images else array.astype(np.int64)
        np.testing.assert_array_equal(found, expected, strict=True)
