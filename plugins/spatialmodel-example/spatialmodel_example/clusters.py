"""A domain model that gives labels and nothing else. Naming its kind gets it tables, plots and the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from scipy.cluster.vq import kmeans, vq

import spatialmodel as sm


@dataclass(frozen=True)
class PooledKMeans(sm.Model):
    """k-means on the leading components of expression, each averaged over a location and its neighbours.

    It corrects for no batch, and cannot be transferred to another section.

    Parameters
    ----------
    n_domains
        The number of clusters. One that ends up empty is dropped.
    n_components
        How many principal components to use.
    rounds
        How often to average over neighbours.
    """

    name: ClassVar[str] = "pooled_kmeans"
    result_kind: ClassVar[str] = "domains"
    default_key: ClassVar[str] = "domain"
    default_inference: ClassVar[str] = "direct"
    n_domains: int = 7
    n_components: int = 15
    rounds: int = 2

    def profiles(self) -> Mapping[str, sm.DataProfile]:
        expression = sm.profiles.Molecular(n_components=self.n_components)
        return {"expression": expression, "layout": sm.profiles.Geospatial()}

    def prepare(self, views: Mapping[str, Any], runtime: sm.Runtime) -> np.ndarray:
        points = views["expression"].values.astype(np.float64)
        if not 1 <= self.n_domains <= len(points):
            raise sm.InputError(f"n_domains must be from 1 to {len(points):,}, not {self.n_domains}.")
        graph = views["layout"].graph
        sizes = 1 + graph.sum(axis=1)[:, None]
        for _ in range(self.rounds):
            points = (points + graph @ points) / sizes
        return points

    def compute(self, problem: np.ndarray, runtime: sm.Runtime) -> np.ndarray:
        centres, _ = kmeans(problem, self.n_domains, rng=runtime.rng)
        return vq(problem, centres)[0]

    def summarize(self, problem: np.ndarray, result: np.ndarray) -> Mapping[str, xr.Dataset]:
        largest_first = np.argsort(-np.bincount(result), kind="stable")
        codes = np.argsort(largest_first)[result]
        names = [str(number + 1) for number in range(len(largest_first))]
        return {"estimates": xr.Dataset({"value": ("location", codes, {"categories": names})})}
