"""The arrays of a safetensors or npz file: their shapes at once, their numbers on demand."""

import json
import math
import shlex
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from rlparity.host.errors import UsageError
from rlparity.model.batch_fields import FORMAT, FORMAT_KEY

Values: TypeAlias = NDArray[Any]
_SAFETENSORS_TYPES = {
    "BOOL": "?",
    "BF16": "<u2",
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
}
_LARGEST_FIELD = 2**31
"""In bytes. A string's length is not in an array's shape."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, TokenError)


@dataclass(frozen=True)
class LazyArray:
    shape: tuple[int, ...]
    load: Callable[[], Values]


def stored_arrays(path: Path) -> dict[str, LazyArray]:
    """The format is told by the content, not by the name."""
    if not path.is_file():
        raise UsageError(f"{path}: {'not a file' if path.exists() else 'no such file'}.")
    with _reading(path):
        with path.open("rb") as file:
            start = file.read(9)
        if not start:
            raise UsageError(f"{path} is empty.")
        if start.startswith(b"PK\x03\x04"):
            return _npz(path)
        if start[8:] == b"{":
            return _safetensors(path)
    if start.startswith(b"\x80"):
        raise _pickle_refusal(path, by_torch=start.startswith(b"\x80\x02\x8a\x0a"))
    if len(start) < 9:
        raise UsageError(f"{path} is truncated: it has only {len(start)} bytes.")
    raise UsageError(f"{path} is neither safetensors nor npz; rlparity.save_batch writes both.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror or error}.") from None
    except (SafetensorError, *_DAMAGE) as error:
        raise UsageError(f"{path} is truncated or damaged: {error}.") from None


def _pickle_refusal(path: Path, by_torch: bool) -> UsageError:
    load = "torch.load(sys.argv[1], 'cpu')" if by_torch else "pickle.load(open(sys.argv[1], 'rb'))"
    module = "torch" if by_torch else "pickle"
    code = f"import sys, {module}, rlparity; rlparity.save_batch(sys.argv[2], {load})"
    converted = path.with_suffix(".safetensors")
    if converted == path:
        converted = path.with_suffix(".converted.safetensors")
    return UsageError(
        f"{path} is a pickle, which can run code when it is loaded. If you trust it, convert it:\n"
        f'  python -c "{code}" {shlex.join([str(path), str(converted)])}'
    )


def _safetensors(path: Path) -> dict[str, LazyArray]:
    with safe_open(path, "numpy") as validated:
        written_as = (validated.metadata() or {}).get(FORMAT_KEY, str(FORMAT))
    if written_as != str(FORMAT):
        raise UsageError(f"{path} was saved by a newer rlparity than this one; upgrade rlparity.")
    # The library cannot give bfloat16 without torch, so the bytes are read by their offsets.
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    return {
        name: LazyArray(tuple(entry["shape"]), partial(_load_tensor, path, start, name, entry))
        for name, entry in header.items()
    }


def _load_tensor(path: Path, start: int, name: str, entry: dict[str, Any]) -> Values:
    if (kind := _SAFETENSORS_TYPES.get(entry["dtype"])) is None:
        raise UsageError(f"{path}: {name} is {entry['dtype']}; save it as float32.")
    count, offset = math.prod(entry["shape"]), start + entry["data_offsets"][0]
    with _reading(path):
        values = np.fromfile(path, kind, count, offset=offset).reshape(entry["shape"])
    # A bfloat16 is the upper half of a float32.
    return (values.astype(np.uint32) << 16).view(np.float32) if entry["dtype"] == "BF16" else values


def _npz(path: Path) -> dict[str, LazyArray]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        if any(member.endswith("data.pkl") for member in archive.namelist()):
            raise _pickle_refusal(path, by_torch=True)
        for member in (each for each in archive.namelist() if each.endswith(".npy")):
            with archive.open(member) as file:
                is_first_version = npy.read_magic(file) == (1, 0)
                read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
                shape, _, dtype = read(file)
            name = member.removesuffix(".npy")
            arrays[name] = LazyArray(shape, partial(_load_member, path, name, shape, dtype))
    return arrays


def _load_member(path: Path, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Values:
    if dtype.hasobject:
        raise UsageError(
            f"{path}: {name} is a pickle of Python objects, which can run code when it is loaded. "
            "If you trust it, convert it:\n"
            '  python -c "import sys, numpy, rlparity; rlparity.save_batch(sys.argv[2], '
            '{k: v.tolist() for k, v in numpy.load(sys.argv[1], allow_pickle=True).items()})" '
            + shlex.join([str(path), str(path.with_suffix(".safetensors"))])
        )
    if math.prod(shape) * dtype.itemsize > _LARGEST_FIELD:
        raise UsageError(f"{path}: {name} is past the limit of {_LARGEST_FIELD >> 30} GiB a field.")
    with _reading(path), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        return npy.read_array(file, allow_pickle=False)
