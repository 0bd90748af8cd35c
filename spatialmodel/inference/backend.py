"""Where a variational fit's large arrays live. Models use only the array API and these operators."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from array_api_compat import array_namespace
from scipy import sparse

Array = Any
"""An array of any library that follows the array API standard, which defines no static type."""

#: A matrix of at most so many cells, with this share of them filled, multiplies faster dense.
SMALL = 2**21
FILLED = 0.2


class Matrix(Protocol):
    """A sparse matrix that multiplies dense vectors and matrices."""

    @property
    def T(self) -> Matrix: ...

    def __matmul__(self, other: Array, /) -> Array: ...


class Backend(Protocol):
    """Moves float64, complex128 and int64 arrays, and sparse matrices, to a device and back.

    A sparse matrix may hold float32. Its products are float64 all the same.
    """

    def array(self, values: np.ndarray) -> Array:
        """Send a dense array to the device."""

    def matrix(self, values: sparse.csr_array) -> Matrix:
        """Send a sparse matrix to the device."""

    def numpy(self, values: Array) -> np.ndarray:
        """Bring an array back, once the device has computed it."""


def fetch(backend: Backend, *arrays: Array) -> list[np.ndarray]:
    """Bring several small real arrays back in one transfer, since each transfer waits for the device."""
    xp = array_namespace(*arrays)
    joined = backend.numpy(xp.concat([xp.reshape(array, (-1,)) for array in arrays]))
    ends = np.cumsum([np.prod(array.shape, dtype=int) for array in arrays])
    return [
        part.reshape(array.shape) for part, array in zip(np.split(joined, ends[:-1]), arrays, strict=True)
    ]


class _HostMatrix:
    """SciPy builds and checks a new object for each transpose, which costs more than a small product."""

    def __init__(self, values: sparse.csr_array) -> None:
        self.values = values
        self.T = values.T

    def __matmul__(self, other: np.ndarray, /) -> np.ndarray:
        return self.values @ other


class Host:
    """NumPy and SciPy."""

    def array(self, values: np.ndarray) -> np.ndarray:
        return values

    def matrix(self, values: sparse.csr_array) -> Matrix:
        size = values.shape[0] * values.shape[1]
        if size <= SMALL and values.nnz > FILLED * size:
            return values.toarray().astype(float)
        return _HostMatrix(values)

    def numpy(self, values: np.ndarray) -> np.ndarray:
        return values
