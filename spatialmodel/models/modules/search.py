"""The moves that coordinate ascent cannot make by itself: splitting, dropping and joining factors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .defaults import ModuleDefaults
from .factorization import Factorization, orientation
from .residuals import PooledResiduals
from .start import sparsest_loadings


def simplest_start(start_with: Callable[[int], Factorization], sizes: Sequence[int]) -> Factorization:
    """Make room for each number of modules in turn, until some is left over. Then make the other moves.

    The room is judged after the first move, since until then a factor may hold two programmes.
    """
    for size in sizes:
        state = _settled(start_with(size))
        moves = _moves(state)
        state = next(moves, state)
        if size == sizes[-1] or not _is_full(state, size):
            break
    for moved in moves:
        state = moved
    return state


def _is_full(state: Factorization, size: int) -> bool:
    if len(state.rows) < size:
        return False
    is_clear = PooledResiduals(state).reproducibility() >= state.defaults.clearly_reproducible
    return bool(is_clear.sum() >= size)


def _moves(state: Factorization) -> Iterator[Factorization]:
    """Give each programme one factor. Yields the state after each move, and a few updates.

    A factor that holds two programmes is split, and one that only corrects larger ones is dropped. Two like
    maps may be one programme whose genes were dealt to two factors; they are joined if that raises the ELBO.
    """
    defaults = state.defaults
    for move in range(defaults.most_refits if defaults.screen else 0):
        redundant = redundant_factors(state, defaults)
        if move < defaults.splitting_moves:
            start, is_changed = _next_start(state, ~redundant)
            if is_changed or redundant.any():
                yield (state := _settled(state.restarted(start)))
                continue
        if redundant.any():
            state.keep(np.flatnonzero(~redundant))
            yield _settled(state)
            continue
        twin = _twins(state, defaults)
        if not np.any(twin > defaults.alike):
            break
        kept = state.loadings[twin < min(twin.max(), defaults.same)]
        joined = _settled(state.restarted(sparsest_loadings(state.scaled, kept, defaults.start)))
        if joined.elbo <= state.elbo:
            break
        yield (state := joined)


def _settled(state: Factorization) -> Factorization:
    """Update the state until its factors can be judged, which is long before it converges."""
    defaults = state.defaults
    for _ in range(defaults.most_settling_updates):
        before = state.elbo
        gain = state.sweep() - before
        if state.sweeps >= defaults.grace_updates and gain < defaults.settled * abs(state.elbo):
            break
    return state


def split_ends(rows: np.ndarray, defaults: ModuleDefaults) -> np.ndarray:
    """Give the genes that fall with a map a factor of their own, where they hold much of its variance.

    K programmes that tile a tissue need only K − 1 factors: the last shows as the falling end of the others.
    `rows` are loadings in units of noise, of length 1, and the largest are positive.
    """
    # A gene that rises with a map of its own need not fall with the others as well.
    rows = np.where((rows < 0) & (rows.max(axis=0, initial=0) > -rows), 0, rows)
    rising = np.maximum(rows, 0)
    falling = np.maximum(-rows, 0)
    # Fourth powers, so that a faint drift in hundreds of genes is no programme. A gene's falls add up.
    rising_strength = np.linalg.norm(rising**2, axis=1)
    falling_strength = np.linalg.norm(falling * np.linalg.norm(falling, axis=0), axis=1)
    has_two_ends = falling_strength > defaults.own_end * (rising_strength + falling_strength)
    split = list(np.where(has_two_ends[:, None], rising, rows))
    for end in falling[has_two_ends]:
        if _likeness(np.array([*split, end]), -np.arange(len(split) + 1))[-1] < defaults.alike:
            split = [
                np.where((row < 0) & (end > defaults.redundancy.end_genes * end.max()), 0, row)
                for row in split
            ]
            split.append(end / np.linalg.norm(end))
    return np.reshape(split, (-1, rows.shape[1]))


def redundant_factors(state: Factorization, defaults: ModuleDefaults) -> np.ndarray:
    """Mark the factors that only correct the linear model for larger ones.

    Where two modules multiply their effects on shared genes, or a response curves, enough locations give
    the difference a factor of its own. Its map is then almost wholly a quadratic function of theirs.
    A factor with much the same loadings as a stronger one holds what that one's process could not follow.
    """
    limits = defaults.redundancy
    maps, loadings = _standard(state)
    sizes = state.pip.sum(axis=1)
    squared = loadings**2
    # The variance that other factors give to this one's genes, relative to its own.
    crowding = squared @ squared.sum(axis=0) / np.maximum(np.sum(squared**2, axis=1), 1e-300) - 1
    sample = maps[:, np.argsort(maps.sum(axis=0))[:: 1 + maps.shape[1] // limits.n_compared]]
    variance = squared.sum(axis=1)
    is_larger = (sizes > sizes[:, None]) | (variance > defaults.minor * variance[:, None])
    # One that dominates its genes must rise with another, as tiles do not, and be small or follow closely.
    rises_with = is_larger & (sample @ sample.T / sample.shape[1] > limits.rises_with)
    is_small = sizes > defaults.minor * sizes[:, None]
    left = np.ones(len(sample))
    for factor in np.flatnonzero((crowding > 1) | rises_with.any(axis=1)):
        left[factor] = _unexplained(sample[factor], sample[is_larger[factor]], limits.n_parents)
    is_close = left[:, None] < limits.close * defaults.unexplained
    may_follow = (crowding > 1) | np.any(rises_with & (is_small | is_close), axis=1)
    follows = may_follow & (left < defaults.unexplained)
    return follows | (_likeness(loadings, variance) > defaults.alike)


def late_corrections(state: Factorization, defaults: ModuleDefaults) -> np.ndarray:
    """Mark the corrections that grew after the search, from factors that had next to no genes.

    They stay minor. A major factor that the others predict is a region that they leave free.
    """
    variance = _standard(state)[1] ** 2 @ state.gene_precision
    return redundant_factors(state, defaults) & (defaults.minor * variance < variance.max(initial=0))


def _twins(state: Factorization, defaults: ModuleDefaults) -> np.ndarray:
    """Each map's largest correlation with a stronger factor's, or with a much stronger one's mirror image."""
    maps, loadings = _standard(state)
    variance = np.sum(loadings**2, axis=1)
    correlation = maps @ maps.T / maps.shape[1]
    alike = correlation * (variance > variance[:, None])
    mirrored = -correlation * (defaults.minor_end * variance > variance[:, None])
    return np.max(np.maximum(alike, mirrored), axis=1, initial=0)


def _standard(state: Factorization) -> tuple[np.ndarray, np.ndarray]:
    """The maps at unit variance, and their loadings, of which the largest are positive."""
    maps = state.backend.numpy(state.means)
    size = np.maximum(maps.std(axis=1, keepdims=True), 1e-100)
    size *= orientation(state.loadings)
    return maps / size, state.loadings * size


def _next_start(state: Factorization, kept: np.ndarray) -> tuple[np.ndarray, bool]:
    """The kept factors' loadings, in their sparsest basis and split. Also whether that changed them."""
    defaults = state.defaults
    weight = np.sqrt(state.gene_precision)

    def directions(loadings: np.ndarray) -> np.ndarray:
        rows = loadings * weight
        return rows * orientation(rows) / np.linalg.norm(rows, axis=1, keepdims=True)

    before = directions(state.loadings)
    after = split_ends(
        directions(sparsest_loadings(state.scaled, state.loadings[kept], defaults.start)), defaults
    )
    is_same = len(after) == len(before) and np.all(np.vecdot(after, before) > defaults.redundancy.unchanged)
    return after / weight, not is_same


def _likeness(rows: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Each row's largest cosine with a stronger one."""
    length = np.maximum(np.linalg.norm(rows, axis=1), 1e-100)
    cosine = rows @ rows.T / np.outer(length, length)
    return np.max(cosine * (strength > strength[:, None]), axis=1, initial=0)


def _unexplained(values: np.ndarray, others: np.ndarray, n_parents: int) -> float:
    """The share of variance left by a quadratic function of the best few of `others`."""
    n = len(values)
    linear = terms = np.ones((1, n))
    for _ in range(min(n_parents, len(others))):
        if n < 2 * (len(terms) + len(linear) + 1):
            break
        # Candidates × terms × locations: what each would add to the quadratic, at right angles to it.
        added = np.concatenate([others[:, None] * linear, others[:, None] ** 2], axis=1)
        basis = np.linalg.qr(terms.T)[0]
        flat = added.reshape(-1, n)
        new = (flat - flat @ basis @ basis.T).reshape(added.shape)
        cross = new @ values
        gram = new @ new.mT + 1e-9 * n * np.eye(new.shape[1])
        best = np.argmax(np.vecdot(cross, np.linalg.solve(gram, cross[..., None])[..., 0]))
        terms = np.vstack([terms, added[best]])
        linear = np.vstack([linear, others[best]])
        others = np.delete(others, best, axis=0)
    fitted = np.linalg.lstsq(terms @ terms.T, terms @ values)[0] @ terms
    return np.sum((values - fitted) ** 2) / max(n - len(terms), 1) / max(values.var(), 1e-12)
