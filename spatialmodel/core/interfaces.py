"""The three parts of an analysis: what is read, the mathematics, and the loop that runs it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from .component import Component
from .errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import xarray as xr

    from ..data.tissue import Tissue
    from .fit import Fit
    from .runtime import Runtime

T = TypeVar("T")


@dataclass(frozen=True)
class View(Generic[T]):
    """What a profile extracted, and what it learnt in order to read another section in the same way."""

    value: T
    learnt: xr.Dataset | None = None


class DataProfile(Component):
    """Extracts one validated view from a `Tissue`, and never changes it."""

    kind: ClassVar[str] = "profile"

    @abstractmethod
    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        """Return the view. In a transfer, `learnt` is what the first section's view held."""

    def restrict(self, tissue: Tissue, learnt: xr.Dataset) -> Tissue:
        """In a transfer, leave out what the fit's table lacked. Every profile then reads the result."""
        return tissue

    def usable(self, tissue: Tissue) -> np.ndarray | None:
        """Mark the locations that have data (None: all). The others get missing results."""
        return None


class Inference(Component):
    """Owns the loop: chains, restarts, random streams, convergence and progress."""

    kind: ClassVar[str] = "inference"
    #: The runtime-checkable `Protocol` that a model must follow.
    requires: ClassVar[Any] = object

    @abstractmethod
    def run(self, model: Any, problem: Any, runtime: Runtime) -> Any:
        """Run `model` on `problem`, and return what the model's `summarize` reads."""


class Model(Component):
    """Names its profiles and holds the mathematics. It also follows its inference's protocol."""

    kind: ClassVar[str] = "model"
    #: The inference used when none is given: an instance or a registered name.
    default_inference: ClassVar[Any] = "gibbs"
    #: Where a transfer writes when the fit was never written into a table.
    default_key: ClassVar[str] = "fit"
    #: The name of a `ResultKind`, such as "domains". Tables and the report go by it. None: the model's name.
    result_kind: ClassVar[str | None] = None
    #: The function of `sm.tl` or `sm.pp` that fits a built-in model, if that is not called as its kind is.
    function: ClassVar[str | None] = None

    #: Whether a large cohort is first sampled and fitted, so that all its parts share what was learnt.
    learns_from_sample: ClassVar[bool] = True
    #: If not, it also reads a SpatialData that has no table, as a `Tissue` of no locations.
    needs_table: ClassVar[bool] = True
    #: The settings that name a column of labels which the user fixed. The sample then holds some of each.
    marks: ClassVar[Sequence[str]] = ()

    @property
    def builds_on(self) -> Sequence[str]:
        """The columns that the model describes. It inherits the sections and layer of their results."""
        return ()

    @abstractmethod
    def profiles(self) -> Mapping[str, DataProfile]:
        """Name the profiles to extract."""

    @abstractmethod
    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Any:
        """Build the problem for the inference from the values of the views, keyed as in `profiles`."""

    @abstractmethod
    def summarize(self, problem: Any, result: Any) -> Mapping[str, xr.Dataset]:
        """Return the groups of the `Fit`: `estimates`, and ArviZ's (`posterior`, `sample_stats`) if any.

        In `estimates`, the dimension `location` runs over the tissue's rows and needs no coordinate;
        `gene` has names from `Tissue.genes`. `Fit.annotate` says where each variable is written.
        """

    def solve(
        self, views: Mapping[str, Any], inference: Inference, runtime: Runtime
    ) -> Mapping[str, xr.Dataset]:
        """Go from views to groups. A model that selects among whole fits overrides this."""
        problem = self.prepare(views, runtime)
        return self.summarize(problem, inference.run(self, problem, runtime))

    def for_transfer(self, microns_per_pixel: float | None) -> Model:
        """The model that reads another section, whose image has this scale if the user gave one."""
        return self

    def learnt(self, fit: Fit, profile: str) -> xr.Dataset | None:
        """What a profile is given in a transfer of `fit`: by default, what it learnt itself."""
        return fit.learnt(profile)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Apply `fit` to another section, whose views were extracted with what `fit` learnt."""
        raise InputError(f"A {type(self).__name__} fit cannot be applied to another section.")

    def for_part(self) -> Model | None:
        """The model that each part of a large cohort gets in place of this one, such as one that sums."""
        return None

    def combine(self, parts: Iterable[Fit], sample: Fit | None) -> xr.Dataset:
        """Return a large cohort's estimates that are not by location. By default they are the sample's.

        Each of `parts` covers some whole sections: a fit of `for_part`, or else a `transfer` of `sample`,
        or else a fit of their own. They come one at a time, with nothing by location.
        """
        return (sample or next(iter(parts))).estimates

    def combine_and_revisit(
        self, parts: Iterable[Fit], sample: Fit | None, fit_parts: Callable[[Model], Iterable[Fit]]
    ) -> xr.Dataset:
        """As `combine`, for a result that raises further questions. `fit_parts` fits a model to each part."""
        return self.combine(parts, sample)
