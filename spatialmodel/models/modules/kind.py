"""The kind of result that gene modules are."""

from ...results.kinds import ResultKind

#: A gene belongs to a module if its inclusion probability is above this.
MEMBER = 0.5


class Modules(ResultKind):
    """Maps by location, and each gene's part in them."""

    name = "modules"
    required = ("value", "loading", "pip", "spatial_share")
    optional = {  # noqa: RUF012
        "status": ("status",),
        "reproducibility": ("reproducibility",),
        "trace": ("elbo",),
        "convergence": ("converged",),
    }
    getter = "module_genes"
    file_ending = "_genes"
    has_location_table = False
