"""The compiled label sweep, and the order of locations that lets it use vector instructions.

Locations of one colour share no edge, so a block of them can be drawn at once without changing the
sampler. Every log likelihood is linear in a location's features, so one kernel serves all models.
"""

import numpy as np

from ...core.compiled import kernel

BLOCK = 256
_f32, _u64 = np.float32, np.uint64


@kernel
def colour_graph(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Give each location the lowest colour that no earlier neighbour has."""
    n = len(indptr) - 1
    colours, seen_by = np.zeros(n, np.int32), np.full(n + 1, -1, np.int32)
    for i in range(n):
        for edge in range(indptr[i], indptr[i + 1]):
            if indices[edge] < i:
                seen_by[colours[indices[edge]]] = i
        while seen_by[colours[i]] == i:
            colours[i] += 1
    return colours


@kernel
def sum_by_label(labels: np.ndarray, features: np.ndarray, n_labels: int) -> np.ndarray:
    """Sum features × locations into labels × features."""
    sums = np.zeros((n_labels, len(features)))
    for i in range(len(labels)):
        for f in range(len(features)):
            sums[labels[i], f] += features[f, i]
    return sums


@kernel
def count_contacts(
    labels: np.ndarray, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, n_labels: int
) -> np.ndarray:
    """The weight of the edges between each pair of labels. The diagonal counts an edge from both ends."""
    contacts = np.zeros((n_labels, n_labels))
    for i in range(len(labels)):
        own, same = labels[i], 0.0
        for edge in range(indptr[i], indptr[i + 1]):
            if labels[indices[edge]] == own:
                same += weights[edge]
            else:
                contacts[own, labels[indices[edge]]] += weights[edge]
        contacts[own, own] += same
    return contacts


@kernel(fastmath=True)
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x ≤ 0, within 1e-5. Unlike the library's, this one is vectorised."""
    t = max(x, _f32(-24)) * _f32(1 / 64)
    p = _f32(1) + t * (_f32(1) + t * (_f32(1 / 2) + t * (_f32(1 / 6) + t * _f32(1 / 24))))
    for _ in range(6):
        p *= p
    return p


@kernel
def _uniform(seed: np.uint64, i: int) -> np.float32:
    """The i-th number of the SplitMix64 stream, which needs no earlier one."""
    z = seed + _u64(i) * _u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> _u64(30))) * _u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> _u64(27))) * _u64(0x94D049BB133111EB)
    return (_f32(np.int32(z >> _u64(41))) + _f32(0.5)) * _f32(2.0**-23)


@kernel(fastmath=True)
def _add_product(scores: np.ndarray, matrix: np.ndarray, rows: np.ndarray, start: int, size: int) -> None:
    """scores += matrix @ rows[:, start:start + size], skipping the matrix's zeros."""
    for f in range(matrix.shape[1]):
        for k in range(matrix.shape[0]):
            factor = matrix[k, f]
            if factor != 0:
                for b in range(size):
                    scores[k, b] += factor * rows[f, _u64(start + b)]


@kernel(fastmath=True)
def _draw(scores: np.ndarray, work: np.ndarray, seed: np.uint64, start: int, size: int) -> None:
    """Draw a label from each column of log weights, into work[2]."""
    for b in range(size):
        work[0, b], work[1, b], work[2, b] = scores[0, b], 0, 0
    for k in range(1, len(scores)):
        for b in range(size):
            work[0, b] = max(work[0, b], scores[k, b])
    for k in range(len(scores)):
        for b in range(size):
            work[1, b] += _exp(scores[k, b] - work[0, b])
            scores[k, b] = work[1, b]
    for b in range(size):
        work[1, b] *= _uniform(seed, start + b)
    for k in range(len(scores) - 1):
        for b in range(size):
            work[2, b] += _f32(scores[k, b] < work[1, b])


@kernel(fastmath=True)
def sweep_labels(
    labels: np.ndarray,
    sums: np.ndarray,
    features: np.ndarray,
    coefficients: np.ndarray,
    unary: np.ndarray,
    pairwise: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    blocks: np.ndarray,
    seed: np.uint64,
    smallest: int,
) -> int:
    """Draw every label from its conditional, keep `sums` up to date, and count the changes.

    The log weight of label k at location i is `coefficients[k] @ features[:, i] + unary[k, i]` plus
    `weights[edge] * pairwise[k, label]` over its neighbours. `unary` may have no columns. The first
    feature is 1, and no label falls below `smallest` locations.
    """
    scores = np.empty((len(coefficients), BLOCK), np.float32)
    near = np.empty((len(coefficients), BLOCK), np.float32)
    work = np.empty((3, BLOCK), np.float32)
    changes = 0
    for block in range(len(blocks) - 1):
        start, size = blocks[block], blocks[block + 1] - blocks[block]
        for k in range(len(scores)):
            for b in range(size):
                scores[k, b], near[k, b] = 0, 0
            if unary.shape[1]:
                for b in range(size):
                    scores[k, b] = unary[k, start + b]
        for b in range(size):
            i = _u64(start + b)  # Unsigned indices skip the check for negative ones.
            edge, stop = _u64(indptr[i]), _u64(indptr[i + _u64(1)])
            while edge < stop:
                near[labels[indices[edge]], b] += weights[edge]
                edge += _u64(1)
        _add_product(scores, coefficients, features, start, size)
        _add_product(scores, pairwise, near, 0, size)
        _draw(scores, work, seed, start, size)
        for b in range(size):
            i = _u64(start + b)
            old, new = labels[i], np.uint8(work[2, b])
            if new != old and sums[old, 0] > smallest:
                labels[i] = new
                changes += 1
                for f in range(len(features)):
                    sums[old, f] -= features[f, i]
                    sums[new, f] += features[f, i]
    return changes
