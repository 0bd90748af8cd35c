"""The constants of the cell-type model and of the topic model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CellTypeDefaults:
    """An instance can be passed as `preset`."""

    max_types: int = 200
    #: Profiles are learnt on a sample of at most so many cells or spots, and applied to all. It has at most
    #: so many non-zero counts, or else this share of all.
    n_sampled_cells: int = 10_000
    n_sampled_spots: int = 2_000
    n_entries: int = 2_000_000
    entry_share: float = 0.1
    #: A section's own profiles are learnt on at most so many locations, and need so many.
    n_sampled_of_section: int = 2_000
    least_of_section: int = 50
    #: Profiles miss a section if the log ratios of its genes' totals to theirs have a larger variance. Parts
    #: of one section had up to 0.06. Of two patients' tumours, at least one had 0.10.
    most_misfit: float = 0.07

    #: A reference's type needs so many cells, and the reference so many of the table's genes.
    min_cells: int = 5
    min_shared_genes: int = 10
    #: Fewer shared genes than this get a caution, unless the table itself has few more.
    few_shared_genes: int = 50
    #: At most so many cells of each type are read.
    max_cells: int = 2_000
    #: The genes taken for each type of a reference.
    n_markers: int = 60
    #: A type's profile holds this share of the mean of all, for doublets and ambient RNA.
    smoothing: float = 0.1
    #: A type's RNA per cell is taken as its size in the reference to this power.
    size_power: float = 0.5

    #: A listed marker's level in other types, and a lineage's gene's in its own, at the start.
    off_level: float = 0.03
    lineage_level: float = 0.5
    #: A marker supports its type if it correlates with the type's others at least so strongly, and nearly as
    #: well as with those of any type. It also does if it has so many times the counts of the average gene.
    least_correlation: float = 0.05
    near_best: float = 0.85
    abundant: float = 10.0
    #: The share of its markers that must support a type in its own organ, and elsewhere.
    support_at_home: float = 0.2
    support_elsewhere: float = 0.55
    #: A built-in type with a smaller share of the locations' RNA is dropped.
    least_abundance: float = 0.002

    #: Updates of the profiles, the rounds for the shares before each, and the rounds in the end.
    n_updates: int = 30
    rounds_per_update: int = 2
    final_rounds: int = 40
    #: The share of the counts that is background, at the start.
    background: float = 0.1
    #: How far a type's profile follows the section, from 0 to 1 on the log scale.
    refinement: float = 0.6
    #: The step by which each update turns what the platform factors of a type's genes share into abundance.
    scale_step: float = 0.5
    #: A gene has half its weight in that at so many counts in the section, and in the reference.
    section_half_counts: float = 10.0
    reference_half_counts: float = 200.0
    #: A gene counts at most as one with so many times the upper quartile of the genes' counts.
    most_abundant: float = 20.0
    #: The Dirichlet prior's total.
    concentration: float = 3.0
    #: The most independent molecules that a location is worth. The rough profiles of markers fit less well.
    reference_molecules: float = 1_000.0
    marker_molecules: float = 60.0
    #: The same for a cell's probabilities.
    label_molecules: float = 60.0
    #: Locations without coordinates are single cells if one type each gains this share of what mixtures do.
    least_purity: float = 0.4

    #: The locations are cut into so many populations, of at least so many on average.
    n_populations: int = 20
    population_size: int = 40
    n_population_genes: int = 300
    n_components: int = 10
    #: A cell's own evidence has this weight beside its population's make-up, learnt in so many rounds.
    own_weight: float = 0.12
    make_up_rounds: int = 2
    #: The share of a population's cells that may be of any type.
    strays: float = 0.01
    #: A population is unknown if its correlation with the types, plus this weight times the log of its own
    #: genes' level in the reference, is under the limit.
    level_weight: float = 0.2
    least_fit: float = 0.1
    #: It is not if it has this share of the richest one's level of some type's markers. Spots are mixtures,
    #: and so differ less.
    cell_variant_level: float = 0.6
    spot_variant_level: float = 0.4
    #: Marker lists allow no correlation, so the level alone decides, at this share of those limits.
    marker_strictness: float = 0.8
    #: Cells of a built-in type are unknown if they have so many times the share of its markers that any type
    #: of the reference has. Types that references did have reached 3.6.
    lacking_level: float = 4.0

    #: A location's shares are worth at most so many counted cells, and half of that at so many molecules.
    precision: float = 10.0
    precision_half_counts: float = 100.0
    #: An interval reaches up as if so many more cells of a type were counted, and half of that for a type
    #: with this share of the tissue.
    hidden_cells: float = 1 / 3
    hidden_half_share: float = 0.01
    #: A spot has so many cells unless nuclei were counted. A share of less than this part of one is shrunk.
    n_cells: float = 15.0
    least_part_of_cell: float = 0.25
    #: A type's nuclei have the section's classes, with the weight of so many.
    prior_nuclei: float = 30.0
    #: The shares from the genes count as so many cells beside the typed nuclei.
    unseen_cells: float = 3.0


@dataclass(frozen=True)
class TopicDefaults:
    """An instance can be passed as `preset`."""

    max_types: int = 100
    #: The most overdispersed genes are used, among those detected at this share of the locations.
    n_genes: int = 1_000
    min_detection: float = 0.01
    #: Profiles are learnt on at most this many locations, and then applied to all.
    n_locations: int = 10_000
    #: Dirichlet priors. That of the proportions is weak, and favours few types at a location.
    proportion_prior: float = 0.5
    profile_prior: float = 0.01
    #: A profile starts from so many similar locations, with this share of the mean profile.
    n_pooled: int = 20
    start_smoothing: float = 0.1
    #: Iterations for the profiles, and then for each location's proportions.
    profile_iterations: int = 60
    proportion_iterations: int = 60


DEFAULTS = CellTypeDefaults()
TOPIC_DEFAULTS = TopicDefaults()
