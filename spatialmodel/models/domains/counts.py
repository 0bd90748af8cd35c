"""What an emission of raw counts needs: its parameters by gene, and in a transfer the shared genes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.fit import Fit
from ...core.runtime import Runtime
from .emissions import Emission, with_dims
from .problem import Inputs, Problem
from .sampler.conjugate import Parameters
from .sampler.field import Field, State
from .sampler.mixture import Mixture
from .transfer import pose_transfer


def gene_parameters(field: Field, mode: State, inputs: Inputs) -> xr.Dataset:
    """The parameters that have an entry for each gene, at the mode. Chains would keep too many of them."""
    assert field.emission is not None
    assert inputs.molecular is not None
    field.draw_parameters(mode, None)
    named = with_dims(mode.parameters, field.emission.dims)
    variables = {name: (dims, values) for name, (dims, values) in named.items() if "gene" in dims}
    return xr.Dataset(variables, {"gene": inputs.molecular.genes})


def pose_count_transfer(inputs: Inputs, mixture: Mixture, fit: Fit, runtime: Runtime) -> Problem:
    """As `pose_transfer`, with the parameters of the genes that this table has."""
    assert inputs.molecular is not None
    assert inputs.molecular.columns is not None
    tree = fit.tree.copy()
    tree["mixture"] = fit["mixture"].isel(gene=inputs.molecular.columns >= 0)
    mixture = replace(mixture, emission=_FlatInTheEmbedding(mixture.emission, fit.estimates.sizes["domain"]))
    problem = pose_transfer(inputs, mixture, replace(fit, tree=tree), runtime)
    # The result keeps every gene's parameters, so that it can be transferred in turn.
    return replace(problem, learnt=fit["mixture"])


@dataclass(frozen=True)
class _FlatInTheEmbedding(Emission):
    """A transfer asks how errors in the embedding change the likelihood. That of counts stays as it is."""

    of_counts: Emission
    n_domains: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "dims", self.of_counts.dims)

    def draw(self, *arguments: Any, **named: Any) -> Parameters:
        return self.of_counts.draw(*arguments, **named)

    def log_likelihood(self, values: Any, parameters: Parameters) -> np.ndarray:
        if sp.issparse(values):
            return self.of_counts.log_likelihood(values, parameters)
        return np.zeros((len(values), self.n_domains))
