"""What plots, the report and exports share: panels, rasters, colours and finding stored results."""
