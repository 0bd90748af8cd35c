"""The compiled label sweep, over blocks of locations that share no edge.

Every log likelihood is linear in a location's features, so one sweep serves all models.

Where edges weigh 1 and there are at most 16 labels and 15 neighbours, a location's numbers of neighbours by
label share one word, its tally, four bits each. Few labels change in a sweep, so tallies are kept up to date
and the rest of the graph is never read.
"""

from typing import Any

import numpy as np

from ....core.compiled import compiled

BLOCK = 256
_f32 = np.float32
_u64 = np.uint64
#: Helpers that Python never calls compile faster without wrappers.
_helper = compiled(fastmath=True, no_cpython_wrapper=True)


@_helper
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x ≤ 0, within 1e-5. Unlike the library's, this one is vectorised."""
    t = max(x, _f32(-24)) * _f32(1 / 64)
    p = _f32(1) + t * (_f32(1) + t * (_f32(1 / 2) + t * (_f32(1 / 6) + t * _f32(1 / 24))))
    for _ in range(6):
        p *= p
    return p


@_helper
def _uniform(seed: np.uint64, i: int) -> np.float32:
    """The i-th number of the SplitMix64 stream, which needs no earlier one."""
    z = seed + _u64(i) * _u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> _u64(30))) * _u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> _u64(27))) * _u64(0x94D049BB133111EB)
    return (_f32(np.int32(z >> _u64(41))) + _f32(0.5)) * _f32(2.0**-23)


@_helper
def _add_likelihood(
    scores: np.ndarray, coefficients: np.ndarray, features: np.ndarray, start: int, size: int
) -> None:
    """Add each label's log likelihood. Three features at a time save most of the loads and stores."""
    for f in range(1, len(features) - 2, 3):
        x = features[f, start:]
        y = features[f + 1, start:]
        z = features[f + 2, start:]
        for k in range(len(scores)):
            p = coefficients[k, f]
            q = coefficients[k, f + 1]
            r = coefficients[k, f + 2]
            for b in range(size):
                scores[k, b] += p * x[b] + q * y[b] + r * z[b]
    for f in range(len(features) - (len(features) - 1) % 3, len(features)):
        x = features[f, start:]
        for k in range(len(scores)):
            p = coefficients[k, f]
            for b in range(size):
                scores[k, b] += p * x[b]


@_helper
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


@compiled
def tally_neighbours(labels: np.ndarray, indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Each location's tally."""
    tallies = np.zeros(len(labels), np.uint64)
    for i in range(len(labels)):
        word = _u64(0)
        for edge in range(indptr[i], indptr[i + 1]):
            word += _bit(labels[indices[_u64(edge)]])
        tallies[i] = word
    return tallies


@_helper
def _read_tallies(near: np.ndarray, tallies: np.ndarray) -> None:
    for k in range(len(near)):
        for b in range(len(tallies)):
            near[k, b] = np.int32((tallies[b] >> _u64(4 * k)) & _u64(15))


@_helper
def _bit(label: np.uint8) -> np.uint64:
    return _u64(1) << _u64(4 * label)


@_helper
def _start_scores(
    scores: np.ndarray, constants: np.ndarray, pairwise: np.ndarray, near: np.ndarray, size: int
) -> None:
    """Set each label's constant and its reward from the neighbours. Potts tables are mostly zeros."""
    for k in range(len(scores)):
        constant = constants[k, 0]
        own = pairwise[k, k]
        for b in range(size):
            scores[k, b] = constant + own * near[k, b]
        for other in range(len(scores)):
            reward = pairwise[k, other]
            if other != k and reward != 0:
                for b in range(size):
                    scores[k, b] += reward * near[other, b]


@_helper
def _draw(scores: np.ndarray, work: np.ndarray, seed: np.uint64, start: int, size: int) -> None:
    """Draw a label from each column of log weights, into work[2]."""
    for b in range(size):
        work[0, b] = scores[0, b]
        work[1, b] = 0
        work[2, b] = 0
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


@_helper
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
        old = labels[i]
        new = np.uint8(drawn[b])
        if sums[old, 0] > smallest:
            labels[i] = new
            for f in range(len(features)):
                sums[old, f] -= features[f, i]
                sums[new, f] += features[f, i]
            if len(tallies):
                for edge in range(indptr[i], indptr[i + _u64(1)]):
                    tallies[indices[edge]] += _bit(new) - _bit(old)


@compiled(fastmath=True)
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
        start = blocks[block]
        size = blocks[block + 1] - blocks[block]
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


@_helper
def _shared_centre(sums: np.ndarray, normal: Any, coefficients: np.ndarray) -> None:
    """Fill in the first columns: `SharedNormal`'s coefficients at the centre of its conditional."""
    total_scatter, size, mean_prior, weight = normal
    k = len(sums)
    d = len(total_scatter)
    root = total_scatter.copy()
    for label in range(k):
        size += weight * sums[label, 0]
        precision = weight * sums[label, 0] + mean_prior
        mean = coefficients[label, 1:]
        for a in range(d):
            mean[a] = weight * sums[label, 1 + a] / precision
            for b in range(a + 1):
                root[a, b] -= precision * mean[a] * mean[b]
    for a in range(d):  # Cholesky's factor of the scatter, in the lower triangle.
        for b in range(a + 1):
            rest = root[a, b]
            for c in range(b):
                rest -= root[a, c] * root[b, c]
            root[a, b] = rest / root[b, b] if b < a else np.sqrt(rest)
    for label in range(k):
        linear = coefficients[label, 1:]
        square = 0.0
        for a in range(d):
            rest = linear[a]
            for b in range(a):
                rest -= root[a, b] * linear[b]
            linear[a] = rest / root[a, a]
            square += linear[a] * linear[a]
        for a in range(d - 1, -1, -1):
            solved = linear[a] / root[a, a]
            for b in range(a):
                linear[b] -= root[a, b] * solved
            linear[a] = weight * size * solved
        coefficients[label, 0] = -weight * size * square / 2


@compiled
def anneal_shared(
    state: Any, features: np.ndarray, normal: Any, image: Any, prior: Any, graph: Any, schedule: Any
) -> None:
    """`Field.anneal` for a `SharedNormal`, followed in `features` by any `Multinomial`.

    The search makes thousands of short sweeps. Between them, Python would keep the other threads waiting.
    """
    (labels, sums, tallies) = state
    (weight, update_weight) = image
    (unary, pairwise, strength) = prior
    (indptr, indices, weights, blocks) = graph
    centre = np.zeros(sums.shape)
    first_class = 1 + len(normal[0])
    coefficients = np.empty(sums.shape, np.float32)
    own = unary.copy()
    rewards = pairwise.copy()
    for step in range(len(schedule[0])):
        power = schedule[0][step]
        seed = schedule[1][step]
        _shared_centre(sums, normal, centre)
        for k in range(len(sums)):
            total = 0.0
            for f in range(first_class, len(features)):
                centre[k, f] = 1 + update_weight * max(sums[k, f], 0)
                total += centre[k, f]
            for f in range(first_class, len(features)):
                centre[k, f] = weight * np.log(centre[k, f] / total)
            for f in range(len(features)):
                coefficients[k, f] = power * centre[k, f]
            for other in range(len(sums)):
                rewards[k, other] = _f32(power * strength) * pairwise[k, other]
            for i in range(unary.shape[1]):
                own[k, i] = _f32(power) * unary[k, i]
        model = features, coefficients, own, rewards, indptr, indices, weights, blocks
        sweep_labels(labels, sums, tallies, *model, seed, np.int64(1))
