"""Spatial domains as a mixture under a Markov random field."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing, require_choice, require_integer
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Inference, Model
from ...core.limits import MAX_DOMAINS
from ...core.presets import resolve_preset
from ...core.registry import resolve
from ...core.runtime import Runtime
from ...inference.gibbs import Chains, Record
from ...profiles.geospatial import Geospatial
from ...profiles.image import Image
from ...profiles.modality import Modality
from ...profiles.molecular import Molecular
from .counts import pose_count_transfer
from .criteria import Criterion
from .defaults import PRESETS, Defaults, steps_of_width
from .emissions import Emission, Normal, with_dims
from .priors import LabelPrior
from .problem import MODALITY, Inputs, Problem
from .profiles import BordersOnly, GivenLabels, ImageIfPresent, Technical
from .sampler.conjugate import COVARIANCES
from .sampler.field import State
from .sampler.mixture import Mixture
from .start import Options, find_start
from .storage import learnt_of_genes
from .summary import summarize
from .transfer import pose_transfer

_COMPOSITION_DIMS = {"shares": ("domain", "cell_type"), "composition": ("domain", "cell_type")}
_MOST_POOLING = 100_000
#: A power of the conditionals at which a draw is their mode.
_FROZEN = 1_000


@dataclass(frozen=True)
class MRFMixture(Model):
    """Emission × multinomial^w domains under a label prior. `sm.tl.domains` describes the settings."""

    name: ClassVar[str] = "mrf_mixture"
    result_kind: ClassVar[str] = "domains"
    marks: ClassVar[Sequence[str]] = ("known",)
    default_key: ClassVar[str] = "domain"

    n_domains: int | str | Sequence[int] = "auto"
    prior: LabelPrior | str | Mapping[str, Any] = "potts"
    _: KW_ONLY
    preset: Defaults | str | Mapping[str, Any] | None = None
    composition: str | None = "auto"
    use_rep: str | None = None
    image_weight: float | None = None
    grid: float | None = None
    covariance: str | None = None
    n_components: int | None = None
    pooling: float | None = None
    expression: bool = True
    min_island: int = 0
    scale: float | None = None
    emission: Emission | str | Mapping[str, Any] | None = None
    criterion: Criterion | str | Mapping[str, Any] = "slope_heuristic"
    modalities: Sequence[Modality | str | Mapping[str, Any]] = ()
    batch_key: str | None = None
    graph_key: str | None = None
    known: str | None = None
    init: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", resolve(self.prior, LabelPrior))
        if self.emission is not None:
            object.__setattr__(self, "emission", resolve(self.emission, Emission))
        object.__setattr__(self, "criterion", resolve(self.criterion, Criterion))
        object.__setattr__(self, "modalities", distinct_modalities(self.modalities))
        if not (isinstance(self.n_domains, str) and self.n_domains == "auto"):
            listed = isinstance(self.n_domains, list | tuple | range | np.ndarray) and len(self.n_domains) > 0
            for k in self.n_domains if listed else [self.n_domains]:  # type: ignore[union-attr]
                require_integer("n_domains, unless it is 'auto',", k, 1, MAX_DOMAINS)
        defaults = self.defaults
        if isinstance(self.preset, Mapping):  # As a fit recorded it.
            object.__setattr__(self, "preset", defaults)
        require_choice("covariance", self.covariance, (None, *COVARIANCES))
        require_choice("expression", self.expression, (True, False))
        require_integer("min_island", self.min_island, 0)
        if self.n_components is not None:
            require_integer("n_components", self.n_components, 1, 200)
        _require_number("image_weight", self.image_weight, 0, 1)
        _require_number("pooling", self.pooling, 0, 1_000)
        _require_number("grid", self.grid, 1e-100, 1e100)
        _require_number("scale", self.scale, 1e-100, 1e100)
        for first, second in (("scale", "pooling"), ("emission", "covariance"), ("known", "init")):
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise InputError(f"Give {first} or {second}, not both.")
        if not self.expression and self.image_weight == 0 and not self.modalities:
            raise InputError("With expression=False and image_weight=0, nothing is left to fit.")
        if self._reads_counts and (self.use_rep is not None or self.modalities or not self.expression):
            raise InputError(
                f"{type(self.emission).__name__} reads raw counts, so it cannot be used with use_rep, "
                "modalities or expression=False."
            )

    @property
    def defaults(self) -> Defaults:
        """The constants of the preset, or of the default."""
        return resolve_preset(self.preset, PRESETS)

    @property
    def _reads_counts(self) -> bool:
        return isinstance(self.emission, Emission) and self.emission.reads_counts

    @property
    def _modalities(self) -> tuple[Modality, ...]:
        return tuple(map(as_modality, self.modalities))

    def profiles(self) -> Mapping[str, DataProfile]:
        profiles: dict[str, DataProfile] = {"geospatial": Geospatial(self.graph_key)}
        if self.composition is not None:
            automatic = isinstance(self.composition, str) and self.composition == "auto"
            if_present = ImageIfPresent(known_nuclei=self.defaults.weights.known_nuclei)
            profiles["image"] = if_present if automatic else Image(self.composition)
        for role, column in (("known", self.known), ("init", self.init)):
            if column is not None:
                profiles[role] = GivenLabels(column)
        for index, modality in enumerate(self._modalities):
            profiles[f"{MODALITY}{index}"] = modality
        profiles["borders_only"] = BordersOnly(self._modalities)
        if self.expression:
            profiles["molecular"] = self._molecular()
        profiles["technical"] = Technical(read_counts=self.expression and self.use_rep is None)
        return profiles

    def _molecular(self) -> Molecular:
        defaults = self.defaults
        width = self.n_components or defaults.n_components
        if defaults.spatial_axes and self.use_rep is not None:
            width = defaults.embedding.most_given_components
        elif defaults.spatial_axes:
            is_open = isinstance(self.n_domains, str)
            most = defaults.embedding.components_for_auto if is_open else int(np.max(self.n_domains))
            width = max(width, defaults.n_components, most) + defaults.embedding.spare_components
        return Molecular(
            self.use_rep,
            width,
            genes=defaults.genes,
            scalings=(defaults.scaling,),
            batch_key=self.batch_key,
            graph_key=self.graph_key,
            defaults=defaults.molecular,
        )

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Inputs:
        """Put the views in the sampler's order."""
        if unread := set(views) - set(MRFMixture.profiles(self)):
            raise InputError(
                f"The domain model does not read the profile {listing(sorted(unread))}. Put its values in "
                "obsm, and name that key in `modalities`."
            )
        modalities = {own.key: views[f"{MODALITY}{index}"] for index, own in enumerate(self._modalities)}
        present = {key: values for key, values in modalities.items() if values is not None}
        return Inputs.of(views, present, self.grid, self._reads_counts)

    def search(self, inputs: Inputs, runtime: Runtime) -> Problem:
        """Compare whole fits, and pose the problem of the partition that is chosen."""
        if self.image_weight and inputs.image is None:
            raise InputError("image_weight needs a composition: run sm.pp.composition, or name one.")
        if self.batch_key is not None and not (self.expression and self.defaults.spatial_axes):
            runtime.note("batch_key had no effect: neither the preset nor expression=False corrects batches.")
        width = self.n_components
        if width is None and self.covariance == "full" and self.defaults.spatial_axes:
            width = self.defaults.embedding.full_covariance_components
        criterion: Criterion = resolve(self.criterion, Criterion)
        options = Options(self._candidates(inputs), criterion, self._steps(inputs, runtime), width)
        problem = find_start(inputs, self._mixture(inputs), options, runtime)
        if self._reads_counts and problem.mixture.has_batches:
            runtime.note(
                "The sections have batch effects. The embedding was corrected, but not the raw counts that "
                "the emission reads, so domains may follow batches."
            )
        if problem.findings.attrs.get("stability", 1) < self.defaults.least_reproducibility / 2:
            runtime.note(
                f"The {problem.start.n_domains} domains are unstable: repeated fits give quite "
                "different ones."
            )
        return problem

    def solve(
        self, views: Mapping[str, Any], inference: Inference, runtime: Runtime
    ) -> Mapping[str, xr.Dataset]:
        problem = self.search(self.prepare(views, runtime), runtime)
        return self.summarize(problem, inference.run(self, problem, runtime))

    def summarize(self, problem: Problem, result: Chains) -> Mapping[str, xr.Dataset]:
        return summarize(problem, result, self.min_island, self.grid)

    def learnt(self, fit: Fit, profile: str) -> xr.Dataset | None:
        return learnt_of_genes(fit) if profile == "molecular" else fit.learnt(profile)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        views = dict(views)
        if "shares" not in fit["mixture"]:
            views.pop("image", None)
        elif views["image"] is None and self.expression:
            runtime.note(
                "The fit used a composition, and this table has none with its classes. It was labelled by "
                "expression alone."
            )
        inputs = self.prepare(views, runtime)
        weights = fit.estimates.attrs.get("modality_weights", {})
        if absent := [key for key in weights if weights[key] and key not in inputs.observations.modalities]:
            runtime.note(
                f"The fit used {listing(absent)}, which this table lacks. It was labelled without that."
            )
        pose = pose_count_transfer if self._reads_counts else pose_transfer
        problem = pose(inputs, self._mixture(inputs), fit, runtime)
        engine: Inference = fit.inference or resolve(fit.settings["inference"], Inference)
        return self.summarize(problem, engine.run(self, problem, runtime))

    def _mixture(self, inputs: Inputs) -> Mixture:
        defaults = self.defaults
        emission: Emission = resolve(
            self.emission or Normal(self.covariance or defaults.covariance), Emission
        )
        weight = defaults.image_weight if self.grid is None else defaults.grid_image_weight
        # Classes that were deconvolved from the counts only repeat them.
        if inputs.image is not None and inputs.image.from_counts and self.expression and weight is None:
            weight = 0.0
        weight = weight if self.image_weight is None else self.image_weight
        prior: LabelPrior = resolve(self.prior, LabelPrior)
        return Mixture(
            defaults, prior, emission, defaults.scales[0], weight, borders_only=inputs.borders_only
        )

    def _candidates(self, inputs: Inputs) -> list[int] | None:
        candidates = (
            None
            if isinstance(self.n_domains, str)
            else sorted({int(k) for k in np.atleast_1d(self.n_domains)})
        )
        for column, labels in ((self.known, inputs.known), (self.init, inputs.init)):
            if labels is not None and candidates and candidates[-1] < len(labels.categories):
                raise InputError(
                    f"n_domains is {candidates[-1]}, but obs[{column!r}] has {len(labels.categories)} labels."
                )
        if inputs.init is not None:
            candidates = [len(inputs.init.categories)] if candidates is None else candidates[-1:]
        if candidates and candidates[-1] > len(inputs.observations):
            where = "locations with data" if self.grid is None else f"squares on a grid of {self.grid:g}"
            raise InputError(
                f"n_domains is {candidates[-1]}, but there are only {len(inputs.observations)} {where}."
            )
        return candidates

    def _steps(self, inputs: Inputs, runtime: Runtime) -> float | None:
        if self.scale is None:
            return self.pooling
        pitch = inputs.pitch(self.grid)
        steps = steps_of_width(self.scale / pitch)
        if steps > _MOST_POOLING:
            raise InputError(
                f"scale={self.scale:g} is {self.scale / pitch:,.0f} times the distance between neighbours, "
                f"which is {pitch:.3g} {inputs.technique.unit}."
            )
        widths = self.scale / pitch * inputs.technique.length_factors * inputs.layout.pitch
        if self.grid is None and widths.max() > 1.5 * widths.min():
            runtime.note(
                "The sections differ in the distance between neighbours, and are averaged over equally many. "
                f"So the scale is from {widths.min():.3g} to {widths.max():.3g} {inputs.technique.unit}."
            )
        return steps

    def labels(self, problem: Problem, state: State) -> tuple[np.ndarray, int]:
        return state.labels, state.n_domains

    def record(self, problem: Problem, state: State) -> Record:
        named = with_dims(state.parameters, {**problem.mixture.emission.dims, **_COMPOSITION_DIMS})
        record = {name: (dims, values) for name, (dims, values) in named.items() if "gene" not in dims}
        return {**record, "strength": ((), state.strength), "lp": ((), problem.field.log_density(state))}

    def chain_length(self, problem: Problem) -> tuple[int, int]:
        """The chains start at a mode, and the draws only have to resolve each label."""
        return problem.mixture.defaults.sampler.chain_length

    def start(self, problem: Problem) -> State:
        """The mode that the search chose, with its parameters."""
        state = problem.field.state(problem.start.labels, problem.start.n_domains)
        problem.field.draw_parameters(state, None)
        return state

    def initialize(self, problem: Problem, rng: np.random.Generator) -> State:
        """Start from that mode, with some of the labels swapped so that chains differ."""
        mode = self.start(problem)
        if problem.fixed is not None:
            return mode
        labels = mode.labels.copy()
        swapped = np.flatnonzero(rng.random(len(labels)) < problem.mixture.defaults.sampler.swapped_share)
        labels[swapped] = rng.permutation(labels[swapped])
        state = problem.field.state(labels, mode.n_domains)
        # The first parameters are the mode's own: those of a small domain would be lost otherwise.
        state.parameters = mode.parameters
        return state

    def sweep(self, problem: Problem, state: State, rng: np.random.Generator) -> State:
        field = problem.field
        _draw_labels(problem, state, rng, power=1)
        field.draw_parameters(state, rng)
        if type(field.prior).update_strength is not LabelPrior.update_strength:
            state.strength = float(field.prior.update_strength(state.strength, field.contacts(state), rng))
        return state

    def maximize(self, problem: Problem, state: State) -> State:
        _draw_labels(problem, state, np.random.default_rng(0), power=_FROZEN)
        problem.field.draw_parameters(state, None)
        return state

    def conditionals(self, problem: Problem, state: State) -> np.ndarray:
        given = State(state.labels, state.sums, state.strength, state.parameters | (problem.fixed or {}))
        return problem.field.conditionals(given)


def _draw_labels(problem: Problem, state: State, rng: np.random.Generator, power: float) -> None:
    """In a transfer the labels follow the source's parameters, and the draws describe the new section."""
    state.parameters |= problem.fixed or {}
    problem.field.draw_labels(state, rng, power, smallest=1 if problem.fixed is None else 0)


def as_modality(given: Modality | str | Mapping[str, Any]) -> Modality:
    if isinstance(given, Mapping):
        return resolve({"name": Modality.name, **given}, DataProfile)
    return given if isinstance(given, Modality) else Modality(given)


def distinct_modalities(given: Any) -> tuple[Modality | str, ...]:
    """One for each key. A bare key stays one, which is how a fit records it."""
    listed = [given] if isinstance(given, Modality | str | Mapping) else given or ()
    parsed = [item if isinstance(item, str) else as_modality(item) for item in listed]
    return tuple({as_modality(item).key: item for item in parsed}.values())


def _require_number(name: str, value: Any, low: float, high: float) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high
    ):
        span = "a positive number" if high > 1e6 else f"a number from {low:g} to {high:g}"
        raise InputError(f"{name} must be None or {span}, not {value!r}.")
