"""The constants of the tests between donors, each with its reason. Numerical guards stay in the code."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SampleDefaults:
    """Which donors have a say about a group, and what their columns mean."""

    #: A donor with fewer cells, contacts or locations in a domain says nothing about that domain.
    min_size: int = 5
    #: Fewer locations of a group than this may all be mislabelled.
    min_locations: int = 10
    #: So may more, if they are under this share of the donor's tissue, and this much rarer than in others.
    stray_share: float = 0.01
    stray_ratio: float = 30
    #: Or if they are this much rarer and lie singly, where in other donors they form a region.
    scattered_ratio: float = 5
    #: Shares of a sample's locations whose nearest one is in it too: of scattered ones, and of a region.
    scattered: float = 0.25
    region: float = 0.8
    #: In years. A second biopsy, or a matched control, is seldom further off than this.
    most_ageing: float = 5
    #: Beyond that, the donors' ages must correlate between the conditions with a p-value below this.
    ageing_pvalue: float = 0.05
    #: Whole numbers label batches if there are at most this many of them, or if they count up and number
    #: at most this share of the donors. A measurement repeats less.
    most_numbered_labels: int = 10
    counted_labels_share: float = 0.75


@dataclass(frozen=True)
class ShareDefaults:
    """The beta-binomial regressions of shares."""

    #: A part that changes with a smaller p-value is set aside, so that it does not move the others.
    set_aside: float = 0.05
    #: The weights and the correlation depend on each other, and settle in this many rounds.
    dispersion_rounds: int = 5
    #: Below 1, so that a larger section always counts a little more.
    max_correlation: float = 0.99
    #: Fisher scoring takes at most so many steps, of at most this many logits so that none overshoots.
    max_steps: int = 100
    longest_step: float = 2
    #: It stops once no logit moves further than this.
    tolerance: float = 1e-7


@dataclass(frozen=True)
class PseudobulkDefaults:
    """The quasi-likelihood tests of differential expression."""

    #: A gene with fewer counts over all donors has too little to estimate a spread.
    min_counts: int = 10
    #: Each donor's level is kept for every test, up to so many values. Past that, each comparison keeps its
    #: strongest genes, and at least `n_shown`.
    most_levels: int = 1_000_000
    n_shown: int = 25
    #: Size factors are median ratios if this many genes have this many counts in every sample.
    ratio_genes: int = 20
    ratio_counts: int = 5
    #: The common dispersion starts at a value usual between people, and settles in this many rounds.
    first_dispersion: float = 0.1
    dispersion_rounds: int = 4
    #: A sample with a smaller fitted mean lacks the gene, and gives it no degree of freedom.
    least_mean: float = 0.5
    #: A gene still keeps this share of its degrees of freedom, so that it has a test.
    least_df_share: float = 0.1
    #: The share of genes that vary between people in a way of their own, such as those of an amplified locus.
    unruly_share: float = 0.001
    #: The prior's trend in abundance gets a coefficient for so many genes, up to a cubic's.
    genes_per_coefficient: int = 50
    max_coefficients: int = 4
    #: The prior's degrees of freedom: at most so many for each gene that it was learnt from, and in all.
    prior_df_per_gene: float = 0.5
    max_prior_df: float = 50
    #: Fisher scoring takes at most so many steps, each towards a log mean at most this much higher.
    max_steps: int = 50
    longest_step: float = 20
    #: It stops once no mean moves by more than this share.
    tolerance: float = 1e-6


@dataclass(frozen=True)
class DonorDefaults:
    """What shapes the results of the tests between donors, beyond their arguments."""

    #: With fewer in a condition, nothing shows how donors vary.
    min_donors: int = 2
    samples: SampleDefaults = SampleDefaults()
    shares: ShareDefaults = ShareDefaults()
    pseudobulk: PseudobulkDefaults = PseudobulkDefaults()


DEFAULTS = DonorDefaults()
