import contextlib
import errno
import gzip
import json
import os
import pickle
import signal
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_equal

import minigrad as mg
from minigrad import nn, optim
from minigrad.training import CheckpointError

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits or links")


def pair(seed=0, width=3):
    mg.seed(seed)
    net = nn.Sequential(nn.Linear(2, width), nn.BatchNorm1d(width), nn.Linear(width, 1))
    adam = optim.Adam(net.parameters(), 0.1 + seed)
    net(mg.random.normal(size=(4, 2))).sum().backward()
    adam.step()
    return net, adam


def states(*parts):
    return [part.state_dict() for part in parts]


@pytest.fixture
def path(tmp_path):
    mg.save(tmp_path / "net.safetensors", *pair())
    return tmp_path / "net.safetensors"


def refused(path, message, parts=None):
    """The error names the file and the cause, nothing changes, and little memory is used."""
    parts = parts or pair(1)
    before = states(*parts)
    tracemalloc.start()
    try:
        with pytest.raises(CheckpointError, match=message) as caught:
            mg.load(path, *parts)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    assert str(path) in str(caught.value)
    assert_equal(states(*parts), before)


def test_a_round_trip(path):
    net, adam = pair(1)
    mg.load(path, net)
    assert_equal(net.state_dict(), pair()[0].state_dict())
    assert adam.lr == 1.1
    mg.load(str(path), net, adam)
    assert_equal(states(net, adam), states(*pair()))


def test_any_layout_and_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    values = {"w": np.arange(6.0).reshape(2, 3).T, "权重 b": np.float32(2), "none": np.ones((0, 2))}
    mg.save("~/new folder/模型", {name: mg.Tensor(x) for name, x in values.items()})
    assert_equal(safetensors.numpy.load_file(tmp_path / "new folder/模型"), values)
    tensors = {name: mg.Tensor(np.zeros_like(x)) for name, x in values.items()}
    mg.load("~/new folder/模型", tensors)
    assert_equal({name: t.data for name, t in tensors.items()}, values)


def test_what_is_learned_outside_the_model_is_saved_with_the_optimizer(path):
    net, scale = pair()[0], mg.Tensor(3.0, requires_grad=True)
    sgd = optim.SGD([*net.parameters(), scale])
    mg.save(path, net, sgd)
    scale.data = 4.0
    mg.load(path, net, sgd)
    assert scale.item() == 3


def test_every_fault_is_listed(path):
    refused(path, r"0.weight has shape \(3, 2\).*2.weight has.*state.0.m has shape", pair(1, 4))
    net = pair(1)[0]
    refused(path, "3.weight is missing.*3.bias is missing", [nn.Sequential(*net, nn.Linear(1, 1))])
    refused(path, "2.bias is extra.*2.weight is extra", [nn.Sequential(net[0], net[1])])
    refused(path, "0.peak is missing", [net, optim.Adam(net.parameters(), amsgrad=True)])
    refused(path, "of Adam, and not of AdamW", [net, optim.AdamW(net.parameters())])
    mg.save(path, net)
    refused(path, "no optimizer")


def test_wrong_arguments(path):
    net = pair()[0]
    with pytest.raises(TypeError, match="path comes first"):
        mg.save(net, path)
    with pytest.raises(TypeError, match="not its state_dict"):
        mg.load(path, net.state_dict())
    with pytest.raises(FileNotFoundError, match="absent"):
        mg.load(path.with_name("absent"), net)
    with pytest.raises(CheckpointError, match="folder"):
        mg.save(path.parent, net)


def test_a_file_cut_off_anywhere(path):
    data, parts = path.read_bytes(), pair(1)
    for length in (*range(12), *range(12, len(data), 97), len(data) - 1):
        path.write_bytes(data[:length])
        refused(path, "cut off" if length else "empty", parts)


def test_a_flipped_bit_is_refused_or_harmless(path):
    data, parts, due = path.read_bytes(), pair(1), states(*pair())
    start = 8 + struct.unpack("<Q", data[:8])[0]
    for k in (*range(0, start, 23), *range(start, len(data), 11)):
        path.write_bytes(data[:k] + bytes([data[k] ^ 1]) + data[k + 1 :])
        with contextlib.suppress(CheckpointError):
            mg.load(path, *parts)
            assert k < start
            assert_equal(states(*parts), due)


def rewrite(path, change):
    data = path.read_bytes()
    end = 8 + struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8:end])
    change(header)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data[end:])


def record(text):
    return lambda h: h["__metadata__"].update(minigrad=text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h.update({"0.bias": h["1.bias"], "1.bias": h["0.bias"]}), "not what was saved"),
        (lambda h: h["0.bias"].update(dtype="I32"), "0.bias is not what was saved"),
        (lambda h: h["0.bias"].update(dtype="F64"), "damaged"),
        (lambda h: h["0.bias"].update(shape=[2**40, 2**40]), "damaged"),
        (lambda h: h["0.bias"].update(shape=[-3]), "damaged"),
        (lambda h: h["0.bias"].update(shape=[2**40], data_offsets=[0, 2**42]), "damaged"),
        (
            lambda h: h.update(x={"dtype": "U8", "shape": [0, 2**63], "data_offsets": [0, 0]}),
            "shape",
        ),
        (record('{"version": 2}'), "format version 2"),
        (record("[" * 100_000), "record"),
        (record("7"), "record"),
        (record('{"version": 1}'), "record"),
    ],
)
def test_a_header_that_lies(path, change, message):
    rewrite(path, change)
    refused(path, message)


def zipped(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("data.pkl", "")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda p: p.write_bytes(pickle.dumps({"w": [1.0]})), "pickle"),
        (zipped, "torch.save"),
        (lambda p: p.write_bytes(gzip.compress(p.read_bytes())), "gzip"),
        (lambda p: p.write_text("version https://git-lfs.github.com/spec/v1\n"), "LFS"),
        (lambda p: p.write_text("<!doctype html><title>404</title>"), "another kind"),
        (lambda p: p.write_bytes(struct.pack("<Q", 2**63) + b"{}"), "damaged"),
        (lambda p: p.write_bytes(p.read_bytes() + b"more"), "damaged"),
    ],
)
def test_a_file_of_another_kind(path, write, message):
    write(path)
    refused(path, message)


@posix
def test_a_huge_entry_that_does_not_fit_is_not_read(path):
    size = 1 << 30
    text = json.dumps(
        {"weight": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}
    ).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + size)  # sparse: it takes no disk
    refused(path, "weight has shape", [nn.Linear(1, 1)])


def test_a_full_disk_leaves_the_earlier_file(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*net\.safetensors"):
        mg.save(path, *pair(1))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@posix
def test_a_kill_in_the_middle_of_writing_leaves_the_earlier_file(path):
    # The system ends a process at the byte where a file outgrows its limit.
    program = """if True:
        import resource, signal, sys, minigrad as mg
        save, net = mg.save, mg.nn.Linear(100, 100)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        save(sys.argv[1], net)
    """
    before = path.read_bytes()
    assert (
        subprocess.run([sys.executable, "-c", program, path], timeout=60).returncode
        == -signal.SIGXFSZ
    )
    assert path.read_bytes() == before


@posix
def test_a_link_and_private_permissions_survive(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o600)
    before = path.read_bytes()
    mg.save(link, *pair(1))
    assert link.is_symlink() and path.read_bytes() != before
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_run_in_format_version_1_loads_and_resumes(tmp_path):
    """The file holds the first two epochs of this run. Never write it anew."""
    path = tmp_path / "run"
    path.write_bytes(Path(__file__).with_name("version-1.safetensors").read_bytes())
    net, ones = nn.Linear(1, 1, bias=False), np.ones((4, 1))
    sgd = optim.SGD(net.parameters(), 0.25, momentum=0.5)
    schedule = optim.lr_scheduler.StepLR(sgd, 2, 0.5)
    options = {"schedule": schedule, "validation": (ones, ones), "patience": 9, "progress": False}
    history = mg.fit(net, nn.mse_loss, sgd, ones, 2 * ones, 3, checkpoint=path, **options)
    assert_allclose(history.loss, [4, 1, 0])  # from w = 0, by way of 1 and 2, to 2.25
    assert net.weight.item() == 1  # the best on the validation data
    mg.load(path, net, sgd)
    assert (net.weight.item(), sgd.lr) == (2.25, 0.125)


def test_a_dict_of_modules_is_saved_as_one(tmp_path):
    saved, loaded = ({"maker": nn.Linear(2, 3), "critic": nn.Linear(3, 1)} for _ in range(2))
    mg.save(tmp_path / "pair", saved)
    mg.load(tmp_path / "pair", loaded)
    assert loaded["critic"].weight.tolist() == saved["critic"].weight.tolist()
