"""Runs the search on a bounded sample, and carries its result over to every location."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.limits import MAX_DOMAINS, require_memory
from ...core.runtime import Runtime
from ...profiles.molecular.principal import gene_subsets
from ...spatial.moran import moran
from ...spatial.patches import summing, thinned, within_groups
from .counts import gene_parameters
from .criteria import Criterion
from .defaults import Defaults, EmbeddingDefaults, SearchDefaults
from .embedding.axes import Axes, shared_by_neighbours, whitening
from .embedding.composition import pearson_residuals
from .embedding.observations import Observations
from .embedding.projection import Projection, project_replicates
from .kmeans import k_means, nearest_centre
from .landmarks import find_landmarks
from .problem import Inputs, Problem
from .sampler.field import Field, State
from .sampler.mixture import Mixture
from .search.consensus import count_votes
from .search.modes import clustering_values, nearest_mode
from .search.partition import Partition, Replicate, Request, search
from .search.weights import Structured, weigh_within
from .storage import record_embedding, votes_of_prototypes


class Options(NamedTuple):
    """The user's settings that the search reads."""

    candidates: list[int] | None
    criterion: Criterion
    steps: float | None
    n_components: int | None


def find_start(inputs: Inputs, mixture: Mixture, options: Options, runtime: Runtime) -> Problem:
    """Embed, search, and pose the problem of the chosen partition."""
    defaults = mixture.defaults
    observations = inputs.observations
    most = max(options.candidates or [20])
    require_memory(len(observations) * (32.0 * most + 1_000), f"Fitting {most} domains")
    group = _group_size(inputs, defaults, options.steps)
    grouped = observations.coarsened(group) if group > 1 else observations
    sample = grouped.sample(defaults, inputs.marks)

    width = options.n_components or _n_components(sample, defaults, options.candidates)
    structured = _structured(sample, defaults.embedding)
    projection = Projection.learn(sample, inputs.batches, width, defaults)
    if inputs.batches.any() and not projection.alignment.offsets.any():
        return find_start(_as_one_batch(inputs, sample, width, defaults), mixture, options, runtime)
    mixture = replace(mixture, has_batches=bool(inputs.batches.any()))
    data = projection.apply(observations, inputs.batches)
    sample = data if sample is observations else projection.apply(sample, inputs.batches)
    replicates = _replicates(inputs, sample, projection, defaults) if defaults.n_replicates else []
    known, init = (
        None if labels is None else sample.marks_by_site(labels) for labels in (inputs.known, inputs.init)
    )
    steps = None if options.steps is None else options.steps / group
    sections = grouped.layout.sections
    section_size = float(np.median(np.bincount(sections)[sections]))
    found = search(
        sample,
        replicates,
        mixture,
        Request(
            options.candidates,
            options.criterion,
            steps,
            structured,
            section_size,
            inputs.batches[sample.layout.sections],
            known,
            init,
        ),
        runtime,
    )

    mixture = found.mixture
    if group > 1:
        steps = options.steps or group * (mixture.scale.steps + defaults.search.steps_after_grouping)
        mixture = mixture.at(defaults.scale(steps))
    sampled = _by_site(found.labels, sample, data)
    # Counts that were summed over groups are noisier than a location's own.
    mixture = weigh_within(data, mixture, sampled) if (sampled >= 0).all() else mixture
    features, values = mixture.features(data)
    field = mixture.field_of(data, features, values)
    if inputs.known is not None:
        field = replace(field, known=data.marks_by_site(inputs.known))
    start = _extend(field, sampled, found.n_domains, runtime.rng)

    learnt = record_embedding(projection, features)
    if data.counts is not None:
        learnt = learnt.merge(gene_parameters(field, start, inputs))
    unfamiliar = None
    if defaults.spatial_axes and data.scores.shape[1]:
        landmarks, unfamiliar = find_landmarks(data, inputs, start.labels, mixture, runtime)
        learnt = learnt.assign(landmarks)
    findings = found.comparisons
    if "steps" in findings.coords:
        findings = findings.assign_coords(steps=findings["steps"] * group)
    findings.attrs["is_spatial"] = any(structured) or known is not None or not defaults.n_replicates
    problem = Problem(field, start, mixture, inputs, data, None, learnt, findings, None, unfamiliar)
    return _with_votes(problem, found, sample, runtime) if found.replicates else problem


def _as_one_batch(inputs: Inputs, sample: Observations, width: int, defaults: Defaults) -> Inputs:
    """Join batches that need no correction.

    If they hold different tissue, components that were learnt within them miss what sets it apart. So those
    are learnt again, unless that brings a batch effect to light.
    """
    assert inputs.molecular is not None
    within = within_groups(sample.scores, inputs.batches[sample.layout.sections]).var(axis=0).sum()
    differ = within < (1 - defaults.alignment.other_tissue) * sample.scores.var(axis=0).sum()
    # An emission of counts keeps the genes that it was given.
    if differ and inputs.molecular.as_one_batch is not None and sample.counts is None:
        view = inputs.molecular.as_one_batch()
        scores = view.value.values
        sample = replace(sample, scores=sample.mean_by_site(scores[sample.rows]))
        if not Projection.learn(sample, inputs.batches, width, defaults).alignment.offsets.any():
            observations = replace(inputs.observations, scores=inputs.observations.mean_by_site(scores))
            return replace(inputs, molecular=view.value, observations=observations, relearnt=view.learnt)
    return replace(inputs, molecular=inputs.molecular._replace(batches=None))


def _structured(sample: Observations, defaults: EmbeddingDefaults) -> Structured:
    is_spatial = partial(shared_by_neighbours, graph=sample.graph, defaults=defaults)
    residuals = pearson_residuals(sample.composition, np.zeros(len(sample), np.intp))
    modalities = {name for name, values in sample.modalities.items() if is_spatial(values)}
    return Structured(is_spatial(sample.scores), is_spatial(residuals), modalities)


def _group_size(inputs: Inputs, defaults: Defaults, steps: float | None) -> float:
    """How many sites the search merges: those too shallow alone, or far finer than the scale asked for."""
    shallow = defaults.molecular.least_library_size / (inputs.technique.library_size or np.inf)
    coarse = (steps or 0) / defaults.scales[-1].steps if defaults.scales[-1].steps else 0
    largest = len(inputs.observations) / (defaults.search.least_sample_share * defaults.sample_size)
    size = min(max(shallow, coarse), largest)
    return size if size >= defaults.search.smallest_group else 1


def _n_components(sample: Observations, defaults: Defaults, candidates: list[int] | None) -> int:
    """K domains differ in up to K - 1 directions, and a covariance needs several sites for each."""
    if not defaults.spatial_axes:
        return defaults.n_components
    wanted = max(defaults.n_components, max(candidates or [0]))
    limits = defaults.embedding
    is_large = np.bincount(sample.layout.sections).max() > limits.sites_per_further_component * wanted
    if candidates is None and is_large and sample.scores.shape[1] > wanted:
        scores = Axes.spatial(sample.scores, sample.graph, sample.layout.sections, MAX_DOMAINS).project(
            sample.scores
        )
        shared = moran(scores, sample.graph).covariance
        if shared[wanted] > limits.flat_spectrum * shared[2]:
            wanted = int((shared > limits.faintest_component * shared[2]).sum())
    return max(2, min(wanted, len(sample) // limits.sites_per_component))


def _replicates(
    inputs: Inputs, sample: Observations, projection: Projection, defaults: Defaults
) -> list[Replicate]:
    if inputs.molecular is None:
        return []
    width = sample.scores.shape[1] + defaults.embedding.spare_components
    others = [] if inputs.molecular.replicates is None else inputs.molecular.replicates(sample.rows, width)
    by_site = [sample.mean_by_site(scores) for scores in others]
    slopes = projection.alignment.slopes
    projected = project_replicates(by_site, sample, inputs.batches, slopes, defaults.embedding)
    if sample.counts is None or not others:
        return [Replicate(scores) for scores in projected]
    subsets = gene_subsets(sample.counts.shape[1], defaults.molecular)
    return [Replicate(scores, genes) for scores, (_, genes) in zip(projected, subsets, strict=True)]


def _by_site(values: np.ndarray, sample: Observations, data: Observations) -> np.ndarray:
    """Carry labels of the sample's sites over to all sites. Those outside it get -1."""
    carried = np.full(len(data), -1)
    carried[data.site[sample.rows]] = values[sample.site[sample.rows]]
    return carried


def _extend(field: Field, sampled: np.ndarray, k: int, rng: np.random.Generator) -> State:
    """Give the sites outside the sample the nearest domain, in Mahalanobis's distance, and anneal."""
    inside = sampled >= 0
    labels = sampled
    if not inside.all():
        points = clustering_values(field)
        means = summing(sampled[inside], mean=True) @ points[inside]
        residuals = points[inside] - means[sampled[inside]]
        whiten = whitening(residuals, field.defaults.search.ridge).astype(np.float32)
        labels = np.where(inside, sampled, nearest_centre(points @ whiten, means @ whiten))
    if field.known is not None:
        labels = np.where(field.known >= 0, field.known, labels)
    return nearest_mode(field, labels, k, rng)


def _with_votes(problem: Problem, found: Partition, sample: Observations, runtime: Runtime) -> Problem:
    """Add the other fits' votes. Outside the sample, a site gets those of the sites that it resembles."""
    defaults = problem.mixture.defaults
    votes = count_votes(found.labels, found.replicates, found.n_domains)
    origin = _by_site(np.arange(len(sample)), sample, problem.data)
    inside = np.flatnonzero(origin >= 0)
    points = problem.field.sites.embedding
    shares = votes.shares[origin]
    learnt = problem.learnt
    if points.shape[1]:
        inside = thinned(inside, defaults.sample_size)
        groups = _prototypes(points[inside], found.labels[origin[inside]], defaults.search, runtime.rng)
        mean = summing(groups, mean=True)
        learnt = learnt.assign(
            prototypes=(("prototype", "component"), mean @ points[inside]),
            prototype_votes=(("prototype", "domain"), mean @ shares[inside]),
        )
    outside = origin < 0
    if not points.shape[1]:
        shares[outside] = np.eye(found.n_domains, dtype=np.float32)[problem.start.labels[outside]]
    elif outside.any():
        shares[outside] = votes_of_prototypes(learnt, points[outside])
    # Scattered cell types come out alike in every fit, but where nothing is spatial they are no domains.
    is_real = problem.findings.attrs["is_spatial"] or found.n_domains == 1
    findings = problem.findings.assign(
        reproducibility=("domain", is_real * votes.reproducibility),
        vote_overlaps=(("vote", "voted_domain", "voted_match"), is_real * votes.overlaps),
        voted_parts=(("domain", "voted_domain"), np.eye(found.n_domains, dtype=bool)),
    )
    findings.attrs["stability"] = is_real * votes.stability
    return replace(problem, votes=shares, learnt=learnt, findings=findings)


def _prototypes(
    points: np.ndarray, labels: np.ndarray, defaults: SearchDefaults, rng: np.random.Generator
) -> np.ndarray:
    """Divide each domain into groups of sites that are alike."""
    groups = np.empty(len(labels), np.intp)
    used = 0
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        count = int(np.clip(len(members) // defaults.sites_per_prototype, 1, defaults.n_prototypes))
        groups[members] = used + k_means(points[members], count, rng)
        used += count
    return groups
