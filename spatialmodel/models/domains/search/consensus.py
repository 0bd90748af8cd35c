"""Combines fits to other embeddings of the tissue. Each makes its own mistakes, which the rest outvote."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ....inference.relabel import adjusted_rand, best_match, overlap
from ....spatial.patches import summing
from ..zones import call_labels

#: The estimates from which a merged domain's `reproducibility` follows: its two arguments.
VOTES = ("vote_overlaps", "voted_parts")


class Votes(NamedTuple):
    """How other partitions see a chosen one."""

    #: Sites × domains: the share of them that put a site in the domain that stands for each.
    shares: np.ndarray
    #: Each domain's mean Jaccard index with the one that stands for it.
    reproducibility: np.ndarray
    #: The mean adjusted Rand index with the chosen partition.
    stability: float
    #: Partitions × domains × domains: the sites of each that lie in the one that stands for another.
    overlaps: np.ndarray


def consensus(partitions: Sequence[np.ndarray]) -> np.ndarray:
    """The partition nearest to all: one step of k-means on the sites' memberships, from the central one."""
    memberships = sp.hstack([summing(labels).T for labels in partitions], format="csr")
    central = partitions[adjusted_rand(partitions).sum(axis=0).argmax()]
    centres = memberships.T @ summing(central, mean=True).T.toarray()
    return call_labels(memberships @ centres - (centres**2).sum(axis=0) / 2, keep_all=True)


def count_votes(labels: np.ndarray, partitions: Sequence[np.ndarray], k: int) -> Votes:
    """Match each partition's domains one to one with those of `labels`."""
    shares = np.zeros((len(labels), k), np.float32)
    tables = []
    for other in partitions:
        table = overlap(labels.astype(np.uint8), other.astype(np.uint8), k)
        match = best_match(table)
        shares[np.arange(len(labels)), np.argsort(match)[other]] += 1
        tables.append(table[:, match])
    overlaps = np.array(tables, np.int32)
    jaccard = reproducibility(overlaps, np.eye(k, dtype=bool))
    stability = np.mean([adjusted_rand([labels, other])[0, 1] for other in partitions])
    return Votes(shares / len(partitions), jaccard, float(stability), overlaps)


def reproducibility(overlaps: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The mean Jaccard index of each union of domains, which is a row of the mask `parts`, with its match.

    That is the best union of those that stand for its parts. A partition that has joined two parts matches
    one of them with other tissue, which must not count. The best union takes the purest ones first.
    """
    shared = parts.astype(np.int64) @ overlaps
    sizes = overlaps.sum(axis=1, keepdims=True)
    order = np.where(parts, -shared / np.maximum(sizes, 1), 1).argsort(axis=2)
    inside, outside = (
        np.take_along_axis(parts * own, order, axis=2).cumsum(axis=2) for own in (shared, sizes - shared)
    )
    return (inside / np.maximum(shared.sum(axis=2, keepdims=True) + outside, 1)).max(axis=2).mean(axis=0)


def passed_on(votes: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """The votes for a site's likeliest label are shared out by its probabilities. The others stay."""
    sites = np.arange(len(votes))
    own = probability.argmax(axis=1)
    shared = votes.copy()
    shared[sites, own] = 0
    shared += votes[sites, own][:, None] * probability
    return shared
