"""The shipped digits, and downloads from a server on this machine."""

import functools
import hashlib
import http.server
import sys
import threading

import numpy as np
import pytest

import minigrad as mg
from minigrad import data
from minigrad.data import sources
from tests.data.idx_files import TEST_LABELS, assert_read_back, write


def test_digits():
    digits = data.load("digits")
    assert [x.shape for x in digits] == [(1438, 64), (1438,), (359, 64), (359,)]
    assert [x.dtype for x in digits] == [np.float32, np.int64] * 2
    assert (digits.train_images.min(), digits.train_images.max(), digits.classes) == (0, 1, 10)
    assert set(digits.test_labels) == set(range(10))
    assert not set(map(bytes, digits.train_images)) & set(map(bytes, digits.test_images))


def test_one_hot():
    np.testing.assert_array_equal(
        data.one_hot([2, 0], 3), np.float32([[0, 0, 1], [1, 0, 0]]), strict=True
    )
    for label in (-1, 3):
        with pytest.raises(ValueError, match=f"label {label} "):
            data.one_hot([0, label], 3)
    with pytest.raises(TypeError, match="float64"):
        data.one_hot([0.5], 3)


@pytest.mark.parametrize("transform", [mg.jit(strict=True), mg.vmap], ids=["jit", "vmap"])
def test_one_hot_inside_a_step(transform):
    encode = transform(lambda labels: data.one_hot(labels, 3))
    for labels in np.array([[2, 0], [1, 1], [0, 2]]):
        np.testing.assert_array_equal(encode(labels), np.eye(3, dtype="f4")[labels], strict=True)
    with pytest.raises(ValueError, match="label 3 "):
        encode(np.array([0, 3]))


@pytest.fixture(params=list(sources.DOWNLOADS))
def mirror(request, tmp_path, monkeypatch):
    """A loopback server that stands in for a data set's host, under the real file names."""
    folder, requests = write(tmp_path / "host", "{}.gz".format, layers=1), []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    checksums = {
        file: hashlib.md5((folder / file).read_bytes()).hexdigest()
        for file in sources.DOWNLOADS[request.param].checksums
    }
    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        source = sources.Source(f"http://127.0.0.1:{server.server_port}/", checksums)
        monkeypatch.setattr(sources, "DOWNLOADS", {request.param: source})
        monkeypatch.setenv("MINIGRAD_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.name, server.requests = request.param, requests
        server.original = folder / f"{TEST_LABELS}.gz"
        server.cached = tmp_path / "cache" / request.param / server.original.name
        yield server
        server.shutdown()


def test_downloads_once(mirror):
    assert_read_back(data.load(mirror.name))
    assert_read_back(data.load(mirror.name))
    assert len(mirror.requests) == 4


def test_a_damaged_cache_is_mended(mirror):
    data.load(mirror.name)
    mirror.cached.write_bytes(b"damaged")
    assert_read_back(data.load(mirror.name))
    assert mirror.requests[4:] == [f"/{mirror.cached.name}"]


def test_a_wrong_download_is_refused_and_not_kept(mirror):
    mirror.original.write_bytes(mirror.original.read_bytes()[:-1])
    with pytest.raises(data.DataError, match=f"{TEST_LABELS}.gz arrived with a wrong checksum"):
        data.load(mirror.name)
    assert len(list(mirror.cached.parent.iterdir())) == 3


def test_a_file_gone_from_the_server(mirror):
    mirror.original.unlink()
    with pytest.raises(data.DataError, match=f"{TEST_LABELS}.gz cannot be downloaded .* 404"):
        data.load(mirror.name)


def test_without_pooch(mirror, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(data.DataError, match="pip install pooch"):
        data.load(mirror.name)
