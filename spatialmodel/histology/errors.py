"""The ways in which an image cannot feed a model. A caller may catch them to go on without it."""

from ..core.errors import InputError


class ImageTooCoarse(InputError):
    """The image's pixels are too large to show nuclei."""


class UnknownScale(InputError):
    """Neither the user nor the platform says how large a pixel is."""


class Misaligned(InputError):
    """The image or the nuclei do not lie on the table's locations."""
