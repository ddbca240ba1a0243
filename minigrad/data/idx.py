"""A folder of four IDX files, the format of MNIST.

A file is the bytes 0, 0, 8 (for unsigned bytes) and the number of axes; then each axis's length, as
a big-endian 32-bit integer; then the entries. Nothing in a header is trusted: memory grows with
the bytes that are really there, and never past what the header claims or `MAX_BYTES`.
"""

from __future__ import annotations

import gzip
import io
import math
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from minigrad.data.dataset import DataError, Dataset

MAX_BYTES = 2**30
"""The most that one file may hold once unpacked. MNIST's largest holds 47 MB."""

AXES = {"images": 3, "labels": 1}
NAME = re.compile(
    r"(?P<set>.*?)(?P<part>train|t10k|test)[-_.](?P<kind>images|labels)[-_.]idx\d[-_.]ubyte"
    r"(\.gz)?( ?\(\d+\))?(\.gz)*",  # a browser numbers a second download
    re.IGNORECASE,
)


class File(NamedTuple):
    """An IDX file whose header has been checked."""

    path: Path
    shape: tuple[int, ...]

    def read(self) -> NDArray[np.uint8]:
        """The entries, which must fill the shape exactly."""
        size, entries = math.prod(self.shape), bytearray()
        with _unpacked(self.path) as stream:
            stream.read(4 + 4 * len(self.shape))
            while len(entries) <= size and (chunk := stream.read(2**20)):
                entries += chunk
        if len(entries) < size:
            raise DataError(f"{self.path} is cut off: it has {len(entries):,} of {size:,} entries")
        if len(entries) > size:
            raise DataError(f"{self.path} goes on past the {size:,} entries of its header")
        return np.frombuffer(entries, np.uint8).reshape(self.shape)


@contextmanager
def _unpacked(path: Path) -> Iterator[io.BufferedIOBase]:
    """The contents. Browsers unpack a .gz and keep its name, or pack it twice, so ignore names."""
    try:
        with ExitStack() as stack:
            stream: io.BufferedReader | gzip.GzipFile = stack.enter_context(path.open("rb"))
            for _ in range(2):
                if stream.peek(2).startswith(b"\x1f\x8b"):
                    stream = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
            yield stream
    except EOFError:
        raise DataError(f"{path} is cut off: its gzip stream ends early") from None
    except (OSError, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {error}") from error


def inspect(path: Path, kind: str) -> File:
    """Check that the header of a file describes `kind`, "images" or "labels"."""
    axes = AXES[kind]
    with _unpacked(path) as stream:
        magic, lengths = stream.read(4), stream.read(4 * axes)
    if not bytes([0, 0, 8, axes]).startswith(magic):
        for other, count in AXES.items():
            if magic == bytes([0, 0, 8, count]):
                raise DataError(f"{path} holds {other}, but its name says {kind}")
        raise DataError(f"{path} is not an IDX file of {kind} as bytes: it starts with {magic!r}")
    if len(lengths) < 4 * axes:
        raise DataError(f"{path} is cut off: it ends inside its header")
    shape = struct.unpack(f">{axes}I", lengths)
    if not 0 < math.prod(shape) <= MAX_BYTES:
        raise DataError(f"{path} claims the shape {shape}; a file holds 1 to {MAX_BYTES:,} entries")
    return File(path, shape)


Listing = dict[tuple[str, str], list[Path]]
"""The files of each part and kind, the nearest and the plainest in name first."""


def _name(path: Path) -> re.Match[str] | None:
    return NAME.fullmatch(path.name.lower()) if not path.name.startswith(".") else None


def listing(folder: Path) -> Listing:
    """The files in a folder or, unless it has all four, at most two folders down."""
    found: Listing = {}
    for pattern in ("*", "*/*", "*/*/*"):
        for path in sorted(folder.glob(pattern), key=lambda path: (len(path.name), path)):
            if (name := _name(path)) and path.is_file():
                part = name["part"].replace("t10k", "test")
                found.setdefault((part, name["kind"]), []).append(path)
        if len(found) == 4 and pattern == "*":
            break
    sets = {
        name["set"]: path for paths in found.values() for path in paths if (name := _name(path))
    }
    if len(sets) > 1:
        first, second, *_ = sets.values()
        raise DataError(f"{first} and {second} are of two data sets; give a folder with one")
    return found


def _beginning(path: Path) -> bytes:
    with _unpacked(path) as stream:
        return stream.read(2**16)


def _choose(folder: Path, files: Listing, part: str, kind: str) -> Path:
    """The one file of a part and kind. It may have copies, such as x.gz beside x."""
    if (part, kind) not in files:
        usual = f"{part.replace('test', 't10k')}-{kind}-idx{AXES[kind]}-ubyte"
        raise DataError(f"{folder / usual} is missing, with or without .gz")
    first, *others = files[part, kind]
    beginning = _beginning(first) if others else b""
    for other in others:
        try:
            is_copy = beginning.startswith(_beginning(other))
        except DataError:  # a spare copy that is damaged does no harm
            continue
        if not is_copy:
            raise DataError(f"{first} and {other} both hold {part} {kind}; give a folder with one")
    return first


def _pair(folder: Path, files: Listing, part: str) -> tuple[File, File]:
    images, labels = (inspect(_choose(folder, files, part, kind), kind) for kind in AXES)
    if images.shape[0] != labels.shape[0]:
        raise DataError(
            f"{images.path} has {images.shape[0]:,} images, "
            f"but {labels.path} has {labels.shape[0]:,} labels"
        )
    return images, labels


def _decode(images: File, labels: File) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    rows = images.read().reshape(images.shape[0], -1)
    return np.divide(rows, 255, dtype=np.float32), labels.read().astype(np.int64)


def read_folder(folder: Path) -> Dataset:
    """The data set in a folder. All four headers must agree before any entry is read."""
    files = listing(folder)
    train, test = _pair(folder, files, "train"), _pair(folder, files, "test")
    if train[0].shape[1:] != test[0].shape[1:]:
        raise DataError(
            f"{train[0].path} has images of shape {train[0].shape[1:]}, "
            f"but {test[0].path} of shape {test[0].shape[1:]}"
        )
    return Dataset(*_decode(*train), *_decode(*test))
