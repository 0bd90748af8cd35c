"""The check of a rule for choosing the number of domains."""

from dataclasses import dataclass, field

import numpy as np

from .. import datasets
from ..core.fitting import fit
from ..models.domains import Candidates, Criterion, Defaults, MRFMixture
from ._rules import fingerprint, require, require_array, require_instance


@dataclass(frozen=True)
class _Recorder(Criterion):
    """Keeps what a real search offers."""

    seen: list[Candidates] = field(default_factory=list, repr=False)

    def score(self, candidates: Candidates) -> np.ndarray:
        self.seen.append(candidates)
        return np.zeros(len(candidates.n_domains))


def check_criterion(criterion: Criterion) -> None:
    """Check that a criterion scores each candidate, even where they have gaps, and changes none.

    Examples
    --------
    >>> sm.testing.check_criterion(sm.models.domains.SlopeHeuristic())
    """
    require_instance(criterion, Criterion)
    recorder = _Recorder()
    data = datasets.tissue(225, 40, n_domains=3, n_modules=0)
    for n_domains in ("auto", [2, 3, 5]):
        fit(
            data,
            MRFMixture(n_domains, preset=Defaults(n_replicates=1), pooling=0.5, criterion=recorder),
            "icm",
        )
    for candidates in recorder.seen:
        before = _contents(candidates)
        score = criterion.score(candidates)
        require_array(score, candidates.n_domains.shape, "The score")
        require(_contents(candidates) == before, "score must not change its arguments.")
        require(
            np.array_equal(score, criterion.score(candidates)), "score must give the same result each time."
        )


def _contents(candidates: Candidates) -> str | None:
    arrays = candidates.n_domains, candidates.icl, candidates.stability, candidates.sites
    return fingerprint([*arrays, *candidates.partitions.values(), *candidates.explained.values()])
