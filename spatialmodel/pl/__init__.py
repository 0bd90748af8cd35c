"""Plots. Each takes `ax`, and returns the axes: one `Axes`, or an array with one for each panel."""

from ._domain_charts import candidates, composition, trace
from ._gene_charts import loadings, markers
from ._maps import confidence, domains, genes, modules, spatial, zones
from ._nuclei import nuclei

__all__ = [
    "candidates",
    "composition",
    "confidence",
    "domains",
    "genes",
    "loadings",
    "markers",
    "modules",
    "nuclei",
    "spatial",
    "trace",
    "zones",
]
