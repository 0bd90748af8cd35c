"""The entry point that an installation made before `cell_types` existed still names."""

from .cell_types import spatialmodel_components as spatialmodel_components
