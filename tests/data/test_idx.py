"""Folders of IDX files: as people have them, and as they go wrong."""

import gzip
import tracemalloc

import numpy as np
import pytest

from minigrad import data
from tests.data.idx_files import (
    NAMES,
    TEST_IMAGES,
    TEST_LABELS,
    TRAIN_IMAGES,
    TRAIN_LABELS,
    assert_read_back,
    header,
    write,
)

SPELLINGS = {
    "plain": str,
    "gz": "{}.gz".format,
    "dotted": lambda name: name.replace("-idx", ".idx"),
    "underscores": lambda name: name.replace("-", "_"),
    "capitals": str.upper,
    "second download": "{} (1).gz".format,
    "emnist": lambda name: "emnist-digits-" + name.replace("t10k", "test"),
    "a folder each": "{0}/{0}".format,
    "torchvision": "MNIST/raw/{}".format,
}


def refusal(folder, *words):
    """Loading fails with one line that has these words, in less than 8 MB."""
    tracemalloc.start()
    try:
        with pytest.raises(data.DataError) as error:
            data.load(folder)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
    message = str(error.value)
    assert "\n" not in message and all(word in message for word in words), message


@pytest.mark.parametrize("layers", [0, 1, 2])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_usual_names_with_any_packing(tmp_path, spelling, layers):
    assert_read_back(data.load(write(tmp_path / "my [data] é", SPELLINGS[spelling], layers)))


def test_packed_copies_and_resource_forks_do_not_confuse(tmp_path):
    write(write(tmp_path), "{}.gz".format, layers=1)
    (tmp_path / f"{TEST_IMAGES}.gz").write_bytes(b"\x1f\x8b")  # a download that broke off
    (tmp_path / f"._{TRAIN_IMAGES}").write_bytes(b"\0\5\26\7")
    assert_read_back(data.load(str(tmp_path)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("MNIST/raw/{}", "KMNIST/raw/{}"),
        ("one/{}", "two/raw/{}"),
        ("{}", "{} (1)"),
        ("{}", "{}.gz"),
    ],
)
def test_two_data_sets_are_not_chosen_between(tmp_path, first, second):
    write(write(tmp_path, first.format), second.format, train=13)
    refusal(tmp_path, second.format(TRAIN_IMAGES), "both hold")


def test_two_data_sets_are_not_mixed(tmp_path):
    write(tmp_path, lambda name: ("digits-" if "train" in name else "letters-") + name)
    refusal(tmp_path, "digits-", "letters-", "two data sets")


@pytest.mark.parametrize("name", NAMES)
def test_missing_file(tmp_path, name):
    (write(tmp_path) / name).unlink()
    refusal(tmp_path, name, "missing")


def test_missing_folder(tmp_path):
    refusal(tmp_path / "minst", "minst", "fashion-mnist")


@pytest.mark.parametrize("layers", [0, 1])
@pytest.mark.parametrize("name", [TEST_IMAGES, TRAIN_LABELS])
def test_cut_off_at_every_byte(tmp_path, name, layers):
    path = write(tmp_path, layers=layers) / name
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        refusal(tmp_path, name, "" if length == 1 else "cut off")


def test_damage_anywhere_in_a_gzip_stream(tmp_path):
    path = write(tmp_path, layers=1) / TEST_IMAGES
    whole = path.read_bytes()
    for i in range(10, len(whole)):  # the first ten bytes are a date and the like
        path.write_bytes(whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :])
        refusal(tmp_path, TEST_IMAGES)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (TRAIN_IMAGES, TRAIN_LABELS, [TRAIN_IMAGES, "holds labels"]),
        (TRAIN_LABELS, TEST_LABELS, [TRAIN_LABELS, "12 images", "5 labels"]),
        (TRAIN_IMAGES, TEST_IMAGES, [TRAIN_IMAGES, "5 images", "12 labels"]),
    ],
)
def test_swapped_files(tmp_path, first, second, words):
    refusal(write(tmp_path, lambda name: {first: second, second: first}.get(name, name)), *words)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"<!DOCTYPE html>\n<title>403</title>", "not an IDX file"),
        (b"\0\0\x0d\3" + bytes(300), "not an IDX file"),
        (header(2**32 - 1, 2**32 - 1, 2**32 - 1), "claims the shape"),
        (header(5, 0, 4), "claims the shape"),
        (header(5, 4, 3) + bytes(60), "(4, 3)"),
        (header(5, 3, 4) + bytes(61), "goes on past"),
        (gzip.compress(header(5, 3, 4)) + gzip.compress(bytes(2**20)) * 2000, "goes on past"),
    ],
    ids=["page", "floats", "absurd", "empty", "other shape", "too long", "2 GB of zeros"],
)
def test_wrong_contents(tmp_path, contents, words):
    (write(tmp_path) / TEST_IMAGES).write_bytes(contents)
    refusal(tmp_path, TEST_IMAGES, words)


def test_a_large_claim_reserves_no_memory(tmp_path):
    write(tmp_path)
    (tmp_path / TRAIN_IMAGES).write_bytes(header(80_000_000, 3, 4) + bytes(100))
    (tmp_path / TRAIN_LABELS).write_bytes(header(80_000_000))
    refusal(tmp_path, TRAIN_IMAGES, "100 of 960,000,000")


def test_mnist(mnist_folder):
    mnist = data.load(mnist_folder)
    assert [x.shape for x in mnist] == [(60000, 784), (60000,), (10000, 784), (10000,)]
    assert list(mnist.train_labels[:5]) == [5, 0, 4, 1, 9]
    assert np.mean(mnist.train_images) == pytest.approx(0.1307, abs=1e-4)
