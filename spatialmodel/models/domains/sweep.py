"""The compiled label sweep, and the order of locations that lets it use vector instructions.

Locations of one colour share no edge, so a block of them can be drawn at once without changing the
sampler. Every log likelihood is linear in a location's features, so one kernel serves all models.

Where edges weigh 1 and there are at most 16 labels and 15 neighbours, a location's numbers of neighbours by
label share one word, its tally, four bits each. Few labels change in a sweep, so tallies are kept up to date
and the rest of the graph is never read.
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
def _add_likelihood(
    scores: np.ndarray, coefficients: np.ndarray, features: np.ndarray, start: int, size: int
) -> None:
    """Add each label's log likelihood. Three features at a time save most of the loads and stores."""
    for f in range(1, len(features) - 2, 3):
        x, y, z = features[f, start:], features[f + 1, start:], features[f + 2, start:]
        for k in range(len(scores)):
            p, q, r = coefficients[k, f], coefficients[k, f + 1], coefficients[k, f + 2]
            for b in range(size):
                scores[k, b] += p * x[b] + q * y[b] + r * z[b]
    for f in range(len(features) - (len(features) - 1) % 3, len(features)):
        x = features[f, start:]
        for k in range(len(scores)):
            p = coefficients[k, f]
            for b in range(size):
                scores[k, b] += p * x[b]


@kernel(fastmath=True)
def _weigh_neighbours(
    near: np.ndarray, labels: np.ndarray, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> None:
    """Sum the weights of each location's edges by the neighbour's label."""
    flat = near.reshape(-1)
    for i in range(len(flat)):
        flat[i] = 0
    edge = _u64(indptr[0])  # Unsigned indices skip the check for negative ones.
    for b in range(len(indptr) - 1):
        stop = _u64(indptr[b + 1])
        while edge < stop:
            flat[_u64(labels[indices[edge]] * BLOCK + b)] += weights[edge]
            edge += _u64(1)


@kernel
def tally_neighbours(labels: np.ndarray, indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Each location's tally."""
    tallies = np.zeros(len(labels), np.uint64)
    for i in range(len(labels)):
        word = _u64(0)
        for edge in range(indptr[i], indptr[i + 1]):
            word += _bit(labels[indices[_u64(edge)]])
        tallies[i] = word
    return tallies


@kernel
def tallied_contacts(labels: np.ndarray, tallies: np.ndarray, n_labels: int) -> np.ndarray:
    """`count_contacts` from the tallies."""
    # Alternate labels have a byte each in two words, which can sum 17 tallies before they are emptied.
    contacts, mask = np.zeros((n_labels, 16)), _u64(0x0F0F0F0F0F0F0F0F)
    words, held = np.zeros((n_labels, 2), np.uint64), np.zeros(n_labels, np.uint8)
    for i in range(len(labels)):
        own = labels[i]
        words[own, 0] += tallies[i] & mask
        words[own, 1] += (tallies[i] >> _u64(4)) & mask
        held[own] += 1
        if held[own] == 17:
            _empty(words[own], contacts[own])
            held[own] = 0
    for own in range(n_labels):
        _empty(words[own], contacts[own])
    return contacts[:, :n_labels].copy()


@kernel(inline="always")
def _empty(words: np.ndarray, sums: np.ndarray) -> None:
    for k in range(16):
        sums[k] += np.int32((words[k % 2] >> _u64(8 * (k // 2))) & _u64(255))
    words[0] = words[1] = 0


@kernel
def _read_tallies(near: np.ndarray, tallies: np.ndarray) -> None:
    for k in range(len(near)):
        for b in range(len(tallies)):
            near[k, b] = np.int32((tallies[b] >> _u64(4 * k)) & _u64(15))


@kernel
def _bit(label: np.uint8) -> np.uint64:
    return _u64(1) << _u64(4 * label)


@kernel(fastmath=True)
def _start_scores(
    scores: np.ndarray, constants: np.ndarray, pairwise: np.ndarray, near: np.ndarray, size: int
) -> None:
    """Set each label's constant and its reward from the neighbours. Potts tables are mostly zeros."""
    for k in range(len(scores)):
        constant, own = constants[k, 0], pairwise[k, k]
        for b in range(size):
            scores[k, b] = constant + own * near[k, b]
        for other in range(len(scores)):
            reward = pairwise[k, other]
            if other != k and reward != 0:
                for b in range(size):
                    scores[k, b] += reward * near[other, b]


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


@kernel
def _commit(
    labels: np.ndarray,
    sums: np.ndarray,
    tallies: np.ndarray,
    features: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    drawn: np.ndarray,
    moved: np.ndarray,
    start: int,
    size: int,
    smallest: int,
) -> None:
    """Accept the drawn labels in turn. Few change, so they are first listed without a branch."""
    count = _u64(0)
    for b in range(size):
        moved[count] = b
        count += _u64(np.int32(drawn[b]) != labels[_u64(start + b)])
    for b in moved[:count]:
        i = _u64(start + b)
        old, new = labels[i], np.uint8(drawn[b])
        if sums[old, 0] > smallest:
            labels[i] = new
            for f in range(len(features)):
                sums[old, f] -= features[f, i]
                sums[new, f] += features[f, i]
            if len(tallies):
                for edge in range(indptr[i], indptr[i + _u64(1)]):
                    tallies[indices[edge]] += _bit(new) - _bit(old)


@kernel(fastmath=True)
def sweep_labels(
    labels: np.ndarray,
    sums: np.ndarray,
    tallies: np.ndarray,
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
) -> None:
    """Draw every label from its conditional, and keep `sums` and any `tallies` up to date.

    The log weight of label k at location i is `coefficients[k] @ features[:, i] + unary[k, i]` plus
    `weights[edge] * pairwise[k, label]` over its neighbours. `unary` may have no columns. The first
    feature is 1, and no label falls below `smallest` locations.
    """
    scores = np.empty((len(coefficients), BLOCK), np.float32)
    near = np.empty((len(coefficients), BLOCK), np.float32)
    work = np.empty((3, BLOCK), np.float32)
    moved = np.empty(BLOCK + 1, np.uint32)
    for block in range(len(blocks) - 1):
        start, size = blocks[block], blocks[block + 1] - blocks[block]
        if len(tallies):
            _read_tallies(near, tallies[start : start + size])
        else:
            _weigh_neighbours(near, labels, indptr[start : start + size + 1], indices, weights)
        _start_scores(scores, coefficients, pairwise, near, size)
        _add_likelihood(scores, coefficients, features, start, size)
        for k in range(len(scores) if unary.shape[1] else 0):
            for b in range(size):
                scores[k, b] += unary[k, start + b]
        _draw(scores, work, seed, start, size)
        _commit(labels, sums, tallies, features, indptr, indices, work[2], moved, start, size, smallest)
