"""h5ad files, zarr stores and output folders, which are replaced whole or not at all."""
