"""Where data comes from: the package, a download, or the user's folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minigrad.data.dataset import DataError, Dataset
from minigrad.data.idx import read_folder


class Source(NamedTuple):
    """An address, and the published MD5 checksum of each file under it."""

    url: str
    checksums: dict[str, str]


DOWNLOADS = {
    # Yann LeCun, Corinna Cortes and Christopher Burges, from the mirror that torchvision uses.
    "mnist": Source(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    # Han Xiao, Kashif Rasul and Roland Vollgraf, from Zalando Research's own repository.
    "fashion-mnist": Source(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
}


def digits() -> Dataset:
    """1,797 handwritten digits of 8×8 pixels. Every fifth is held out: 1,438 train, 359 test.

    E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits (1998), UCI Machine
    Learning Repository. The file is the one that scikit-learn ships.
    """
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), np.int64, delimiter=",")
    images, labels = np.divide(table[:, :-1], 16, dtype=np.float32), table[:, -1]
    test = np.arange(len(table)) % 5 == 4
    return Dataset(images[~test], labels[~test], images[test], labels[test])


def download(name: str) -> Path:
    """The cached folder of a data set. Files that are absent or fail their checksum are fetched."""
    try:
        import pooch
    except ImportError:
        raise DataError(f"downloading {name} needs the `data` extra: pip install pooch") from None

    url, checksums = DOWNLOADS[name]
    folder = Path(os.environ.get("MINIGRAD_CACHE") or pooch.os_cache("minigrad"), name).expanduser()
    for file, checksum in checksums.items():
        try:
            pooch.retrieve(url + file, f"md5:{checksum}", file, folder)
        except OSError as error:
            raise DataError(f"{url + file} cannot be downloaded to {folder}: {error}") from error
        except ValueError as error:
            raise DataError(f"{url + file} arrived with a wrong checksum; try again") from error
    return folder


def load(source: str | os.PathLike[str]) -> Dataset:
    """The data set "digits", "mnist" or "fashion-mnist", or the one in a folder of IDX files.

    Those three names always mean the public data sets; write "./mnist" for a folder of that name.
    """
    if source == "digits":
        return digits()
    if isinstance(source, str) and source in DOWNLOADS:
        return read_folder(download(source))
    folder = Path(source).expanduser()
    if not os.path.isdir(folder):
        raise DataError(f"{folder} is not a folder, nor one of digits, {', '.join(DOWNLOADS)}")
    return read_folder(folder)
