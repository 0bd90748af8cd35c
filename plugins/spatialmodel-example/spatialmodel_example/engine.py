"""An engine for any model that `Gibbs` can sample."""

from dataclasses import dataclass
from typing import Any, ClassVar

import spatialmodel as sm


@dataclass(frozen=True)
class UntilConverged(sm.Inference):
    """Runs chains of twice the length until they agree.

    Parameters
    ----------
    r_hat
        The largest R-hat that counts as agreement.
    most_draws
        It gives up past this length, with a note.
    """

    name: ClassVar[str] = "until_converged"
    requires: ClassVar[Any] = sm.inference.Sampleable
    r_hat: float = 1.05
    most_draws: int = 3_200

    def run(self, model: sm.inference.Sampleable, problem: Any, runtime: sm.Runtime) -> sm.inference.Chains:
        draws = 50
        while True:
            chains = sm.inference.Gibbs(warmup=draws, draws=draws).run(model, problem, runtime)
            if not (chains.diagnostics["r_hat"] > self.r_hat).any():
                return chains
            draws *= 2
            if draws > self.most_draws:
                runtime.note(f"The chains still disagree after {draws // 2:,} draws each.")
                return chains
