"""Plots. Each returns the axes: one `Axes`, or an array with one for each panel.

Each takes `ax` to draw on, `show=True` to open the figure, and `save`, a path such as "domains.pdf".
"""

from ._cell_types import cell_types
from ._cohort_charts import abundance, pseudobulk
from ._domain_charts import candidates, trace
from ._gene_charts import loadings, markers
from ._label_charts import composition, domain_contacts, domain_shapes
from ._maps import confidence, domains, genes, modules, spatial, zones
from ._measure_maps import axis, distance, order, signature
from ._nuclei import nuclei, nuclei_examples
from ._tree import domain_tree
from ._trend_charts import along, trend_heatmap, trends
from ._upsampled import upsampled

__all__ = [
    "abundance",
    "along",
    "axis",
    "candidates",
    "cell_types",
    "composition",
    "confidence",
    "distance",
    "domain_contacts",
    "domain_shapes",
    "domain_tree",
    "domains",
    "genes",
    "loadings",
    "markers",
    "modules",
    "nuclei",
    "nuclei_examples",
    "order",
    "pseudobulk",
    "signature",
    "spatial",
    "trace",
    "trend_heatmap",
    "trends",
    "upsampled",
    "zones",
]
