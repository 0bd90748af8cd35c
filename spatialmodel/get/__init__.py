"""Read stored results as tidy tables."""

from ._cell_types import cell_type_shares, cell_types
from ._cohorts import abundance, donor_values
from ._domain_fit import domain_candidates, domain_diagnostics, domain_tree, domains
from ._domains import composition, domain_contacts, domain_sections, domain_shapes, enrichment_probability
from ._domains_zones import zone_richness, zones
from ._enrichment import enrichment
from ._locations import locations
from ._markers import leading_genes, markers, rank_genes_groups
from ._marks import marks, questions
from ._measures import axis, distance, signatures
from ._modules import module_domains, module_genes, module_maps, module_overlap, modules, spatial_genes
from ._names import names
from ._nuclei import nuclei_classes, nuclei_examples
from ._pieces import domain_pieces
from ._trends import along, trend_curves, trends
from ._upsampled import upsampled

__all__ = [
    "abundance",
    "along",
    "axis",
    "cell_type_shares",
    "cell_types",
    "composition",
    "distance",
    "domain_candidates",
    "domain_contacts",
    "domain_diagnostics",
    "domain_pieces",
    "domain_sections",
    "domain_shapes",
    "domain_tree",
    "domains",
    "donor_values",
    "enrichment",
    "enrichment_probability",
    "leading_genes",
    "locations",
    "markers",
    "marks",
    "module_domains",
    "module_genes",
    "module_maps",
    "module_overlap",
    "modules",
    "names",
    "nuclei_classes",
    "nuclei_examples",
    "questions",
    "rank_genes_groups",
    "signatures",
    "spatial_genes",
    "trend_curves",
    "trends",
    "upsampled",
    "zone_richness",
    "zones",
]
