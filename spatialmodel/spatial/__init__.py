"""Geometry that every model uses: the neighbour graph, patches, pooling and autocorrelation."""
