"""msgpack with numpy arrays of plain numbers, for sockets and files. Unpacking runs no code."""

import re
from typing import Any

import msgpack
import numpy as np

_ARRAY_KEY = "ndarray"
_NUMERIC_DTYPE = re.compile(r"[<|][biuf][1248]")


def pack(message: Any) -> bytes:
    return bytes(msgpack.packb(message, default=_encode_numpy))


def unpack(data: bytes | memoryview) -> Any:
    """Raise ValueError for data that `pack` cannot produce. Arrays are read-only."""
    try:
        return msgpack.unpackb(data, object_hook=_decode_numpy, strict_map_key=False)
    except (TypeError, OverflowError, RecursionError, msgpack.UnpackException) as error:
        raise ValueError(f"malformed message: {error}") from error


def _encode_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {
            _ARRAY_KEY: [
                value.dtype.str,
                value.shape,
                np.ascontiguousarray(value).reshape(-1).view(np.uint8).data,
            ]
        }
    raise TypeError(f"cannot pack a {type(value).__name__}")


def _decode_numpy(fields: dict[Any, Any]) -> Any:
    if _ARRAY_KEY not in fields:
        return fields
    dtype, shape, data = fields[_ARRAY_KEY]
    if not isinstance(dtype, str) or not _NUMERIC_DTYPE.fullmatch(dtype):
        raise ValueError(f"expected an array of numbers, got {dtype!r}")
    return np.frombuffer(data, dtype).reshape(shape)
