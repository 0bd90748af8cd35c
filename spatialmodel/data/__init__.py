"""How SpatialData and AnnData are laid out: the table, its counts, genes, sections and images."""
