"""Dense and sparse torch tensors behind spatialmodel's `Backend` protocol."""

import warnings
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

import spatialmodel as sm

# Blocks are built on several threads, where `catch_warnings` is not safe.
warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning)


class TorchMatrix:
    """A CSR tensor. Its transpose is made CSR too, since products are fast only by rows."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    @cached_property
    def T(self) -> "TorchMatrix":
        return TorchMatrix(self.tensor.t().to_sparse_csr())

    def __matmul__(self, other: torch.Tensor, /) -> torch.Tensor:
        return self.tensor @ other.contiguous()


class TorchBackend:
    """Moves arrays to one device and back."""

    def __init__(self, device: str) -> None:
        try:
            self.device = torch.zeros(1, dtype=torch.float64, device=device).device
        except (AssertionError, RuntimeError, TypeError) as error:
            reason = str(error).splitlines()[0]
            raise sm.InputError(f"torch cannot use the device {device!r}: {reason}") from None

    def array(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.array(values, order="C")).to(self.device)

    def matrix(self, values: sparse.csr_array) -> TorchMatrix:
        values = values.sorted_indices()
        starts, columns = (self.array(part.astype(np.int32)) for part in (values.indptr, values.indices))
        data = self.array(values.data).double()
        return TorchMatrix(
            torch.sparse_csr_tensor(starts, columns, data, values.shape, check_invariants=False)
        )

    def numpy(self, values: torch.Tensor) -> np.ndarray:
        return values.cpu().numpy()
