"""Counts how often an update would make a GPU and its host wait for each other. It needs no GPU."""

from collections import Counter
from typing import Any

import pytest
import torch
from spatialmodel_gpu.backend import TorchBackend
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import spatialmodel as sm

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
#: Operations whose result, or its shape, the host must wait for.
_WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "equal"}


class _Copies(TorchFunctionMode):
    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        makes_tensor = name in ("tensor", "asarray", "as_tensor") and not torch.is_tensor(args[0])
        if name in ("numpy", "tolist"):
            self.counts["to host"] += 1
        elif makes_tensor or (name == "to" and isinstance(args[-1], torch.device)):
            self.counts["to device"] += 1
        return function(*args, **(kwargs or {}))


class _Waits(TorchDispatchMode):
    def __init__(self, counts: Counter[str]) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.overloadpacket.__name__
        is_masked = name in ("index", "index_put_") and any(
            getattr(i, "dtype", None) == torch.bool for i in args[1]
        )
        self.counts["other waits"] += name in _WAITS or is_masked
        return function(*args, **(kwargs or {}))


def count_traffic(model: sm.models.SpatialFactorization, data: Any, n_updates: int) -> list[Counter[str]]:
    """For each update on CPU torch: the copies `"to device"` and `"to host"`, and the `"other waits"`."""
    runtime = sm.Runtime.create(n_jobs=1)
    view = model.profiles()["expression"].extract(sm.Tissue.of(data), runtime)
    problem = model.prepare({"expression": view.value}, runtime)
    state = model.initialize(problem, TorchBackend("cpu"), runtime)
    updates: list[Counter[str]] = [Counter() for _ in range(n_updates)]
    for counts in updates:
        with _Copies(counts), _Waits(counts):
            state, _ = model.update(problem, state)
    return updates


@pytest.mark.parametrize("n_modules", [2, 10])
def test_an_update_meets_the_host_a_handful_of_times_for_any_number_of_modules(n_modules):
    data = sm.datasets.planted_modules(900, 450, n_modules=n_modules, length_scale=2, fold_change=3)
    updates = count_traffic(sm.models.SpatialFactorization(n_modules), data, 9)
    assert min(updates, key=Counter.total) == {"to device": 2, "to host": 3, "other waits": 0}
    # Fitting the length scales again takes one more copy.
    assert max(counts["to host"] + counts["other waits"] for counts in updates) == 4
