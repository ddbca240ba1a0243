"""Safetensors files: written whole or not at all, and read with suspicion."""

from __future__ import annotations

import functools
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

Arrays: TypeAlias = dict[str, np.ndarray[Any, Any]]
PathLike: TypeAlias = str | os.PathLike[str]

VERSION = 1
"""Of what the entries and the record mean. The tests keep a file of each version."""

_DISGUISES = {
    b"PK\x03\x04": "a zip file, as torch.save and np.savez write",
    b"\x93NUMPY": "a .npy file",
    b"\x1f\x8b\x08": "a gzip file",
    b"\x89HDF": "an HDF5 file",
    b"version https://git-lfs": "a Git LFS pointer, and not the file itself",
    **{bytes([0x80, protocol]): "a pickle, which is never loaded" for protocol in range(2, 6)},
}


class CheckpointError(ValueError):
    """A file is damaged, is no checkpoint, or does not fit what it was to be loaded into."""


def as_path(path: PathLike) -> Path:
    """The path of a regular file, or of one that is yet to be written."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"the path comes first, as in save(path, model); got {type(path).__name__}")
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        raise CheckpointError(f"{path} is a folder or a device, but a checkpoint is one file")
    return path


def write(path: Path, arrays: Arrays, record: Mapping[str, Any]) -> None:
    """Write beside the file, and then rename, which no kill or full disk can leave half done."""
    # Safetensors copies an array's memory, whatever its strides say.
    arrays = {name: np.asarray(x, x.dtype.newbyteorder("<"), "C") for name, x in arrays.items()}
    checksums = {name: _checksum(x) for name, x in arrays.items()}
    header = json.dumps({"version": VERSION, **record, "checksums": checksums})
    try:
        data = safetensors.numpy.save(arrays, {"minigrad": header})
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"{path} cannot be written: {error}") from error
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def _checksum(x: np.ndarray[Any, Any]) -> int:
    return zlib.crc32(
        x.reshape(-1).view(np.uint8).data, zlib.crc32(f"{x.dtype.str}{x.shape}".encode())
    )


class Archive:
    """An open file whose header is sound. No entry is read until it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            start = file.read(32)
        try:
            opened: Any = safetensors.safe_open(path, "np")
        except safetensors.SafetensorError as error:
            kinds = (kind for magic, kind in _DISGUISES.items() if start.startswith(magic))
            found = f"cut off, damaged or of another kind ({error})" if start else "empty"
            found = found if start[8:9] == b"{" else next(kinds, found)
            raise self.fault(f"is not a whole safetensors file: it is {found}") from None
        self.file, names = opened, opened.keys()
        self.shapes = {name: tuple(self.file.get_slice(name).get_shape()) for name in names}
        self.record = self._record((self.file.metadata() or {}).get("minigrad"))

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *error: object) -> None:
        self.file.__exit__(None, None, None)

    def fault(self, what: str) -> CheckpointError:
        """An error that names the file."""
        return CheckpointError(f"{self.path} {what}")

    def _record(self, text: str | None) -> dict[str, Any]:
        if text is None:  # another program's file: weights and no more
            return {}
        try:
            record = dict(json.loads(text))
            if (version := record["version"]) == VERSION:
                record["checksums"] = dict(record["checksums"])
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise self.fault(f"is damaged: its record cannot be read ({error!r})") from None
        if version != VERSION:
            raise self.fault(f"has format version {version!r:.20}; this minigrad reads {VERSION}")
        return record

    def read(self, name: str) -> np.ndarray[Any, Any]:
        """One entry, which must be what was written."""
        kind = self.file.get_slice(name).get_dtype()
        try:
            x = self._bfloat16(name) if kind == "BF16" else self.file.get_tensor(name)
        except (safetensors.SafetensorError, TypeError, ValueError, AttributeError) as error:
            raise self.fault(f"holds {name} as {kind}, which NumPy cannot read: {error}") from None
        if self.record and self.record["checksums"].get(name) != _checksum(x):
            raise self.fault(f"is damaged: {name} is not what was saved")
        return x

    def _bfloat16(self, name: str) -> np.ndarray[Any, Any]:
        """NumPy lacks this type, which is the upper half of a float32."""
        halves = np.frombuffer(self._raw[name]["data"], "<u2").reshape(self.shapes[name])
        return np.asarray(halves.astype(np.uint32) << 16).view(np.float32)

    @functools.cached_property
    def _raw(self) -> dict[str, Any]:
        return dict(safetensors.deserialize(self.path.read_bytes()))  # type: ignore[no-untyped-call]

    def section(self, prefix: str, wanted: Mapping[str, Any], names: Any = None) -> Arrays:
        """The entries under a prefix. One that will be refused is a blank that takes no memory."""
        section = {}
        for name in self.shapes if names is None else names:
            if name.startswith(prefix):
                key, shape = name.removeprefix(prefix), self.shapes[name]
                fits = key in wanted and wanted[key].shape == shape
                section[key] = self.read(name) if fits else self._blank(name)
        return section

    def _blank(self, name: str) -> np.ndarray[Any, Any]:
        try:
            return np.broadcast_to(np.False_, self.shapes[name])
        except ValueError:
            raise self.fault(f"gives {name} a shape that no array can have") from None
