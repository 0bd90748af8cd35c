"""Arrays as the compact bytes that the page's scripts read. `scripts/assets.js` undoes each step."""

import base64
import zlib

import numpy as np

#: Codes run from 1 to this, and 0 is a missing value.
TOP_CODE = 255


def deflated(*parts: np.ndarray) -> bytes:
    """The arrays' bytes, one after another. Harder compression takes thrice the time to save a tenth."""
    return zlib.compress(b"".join(np.ascontiguousarray(part).tobytes() for part in parts), 1)


def planes(values: np.ndarray, dtype: str, kept: int = 8) -> np.ndarray:
    """All the first bytes of the values, then all the second: these compress far better than in turn.

    Only the `kept` most significant bytes stay. Three of a float64 hold three digits at any exponent.
    """
    array = np.ascontiguousarray(values, dtype).ravel()
    return array.view(np.uint8).reshape(-1, array.itemsize)[:, -kept:].T


def coded(maps: np.ndarray) -> np.ndarray:
    """Maps × places as a row of bytes each: its lowest and highest value as float32, then a code a place."""
    low = np.nan_to_num(np.fmin.reduce(maps, axis=1, keepdims=True))
    high = np.nan_to_num(np.fmax.reduce(maps, axis=1, keepdims=True))
    codes = maps - low
    codes *= (TOP_CODE - 1) / np.where(high > low, high - low, 1)
    codes += 1.5
    ends = np.hstack([low, high]).astype("<f4").view(np.uint8)
    return np.hstack([ends, np.fmax(codes, 0, out=codes).astype(np.uint8)])


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def media_type(asset: str) -> str:
    return "image/jpeg" if asset.endswith(".jpg") else "application/octet-stream"
