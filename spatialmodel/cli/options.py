"""The options that commands share, in groups. Each is stored under its place in the settings file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def as_tables(given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The options that were given, by their table and name in a settings file."""
    tables: dict[str, dict[str, Any]] = {}
    for place, value in given.items():
        if value not in (None, ()):
            table, name = place.split("__")
            is_single = isinstance(value, tuple) and len(value) == 1
            tables.setdefault(table, {})[name] = value[0] if is_single else value
    return tables


def _setting(flag: str, place: str, metavar: str, help: str, **options: Any) -> Callable[[Any], Any]:
    return click.option(flag, place.replace(".", "__"), metavar=metavar, help=help, **options)


def _files(flag: str, place: str, help: str) -> Callable[[Any], Any]:
    return _setting(flag, place, "FILE", f"{help} Repeat it for several inputs.", type=PATH, multiple=True)


def _whole_or_auto(value: str) -> int | str:
    if value != "auto" and not value.isdecimal():
        raise ValueError(f"{value!r} is neither a whole number nor 'auto'.")
    return value if value == "auto" else int(value)


INPUT = together(
    click.argument("input__path", metavar="INPUT...", nargs=-1, type=PATH),
    click.option(
        "--out", required=True, type=PATH, metavar="DIR", help="A new or empty folder, or an earlier output."
    ),
    click.option(
        "--settings", type=PATH, metavar="FILE", help="A TOML file of settings. Options override it."
    ),
    _files("--locations", "input.locations", "A table of x and y, for a text table of counts."),
    _files("--image", "input.image", "An H&E image."),
    _setting(
        "--image-scale",
        "input.image_scale",
        "S",
        "Coordinates times S are the image's pixels.  [default: 1 for coordinates in pixels]",
        type=POSITIVE,
        multiple=True,
    ),
    _files("--alignment", "input.alignment", "Xenium Explorer's or MERSCOPE's matrix that places the image."),
    _setting(
        "--bin-size",
        "input.bin_size",
        "U",
        "Visium HD's bin in micrometres, or Stereo-seq's in spots.  [default: 8; 50]",
        type=POSITIVE,
    ),
    _setting("--reader", "input.reader", "NAME", "The reader to use.  [default: by the input's files]"),
    _setting("--section-key", "table.section_key", "COLUMN", "The obs column that tells sections apart."),
    _setting("--table-key", "table.table_key", "NAME", "The table of a store that has several."),
    _setting("--layer", "table.layer", "NAME", "The layer with raw counts, or raw, if X has none."),
    click.option(
        "--anonymous/--no-anonymous",
        "report__anonymous",
        default=None,
        help="Leave the names of sections, donors and files out of report.html.",
    ),
)
SAMPLES = together(
    _setting(
        "--samples",
        "cohort.samples",
        "SHEET",
        "In place of INPUT: a table with a row for each section, and a column called path.",
        type=PATH,
    ),
    _setting(
        "--batch-key", "cohort.batch_key", "COLUMN", "The batches to correct.  [default: the sheet's batch]"
    ),
)
COMPARISON = together(
    _setting("--condition", "cohort.condition", "COLUMN", "Compare the conditions in this column."),
    _setting("--donor", "cohort.donor", "COLUMN", "The patients or animals, which are the replicates."),
)
NAMES = click.option(
    "--names", type=PATH, metavar="FILE", help="Rename and merge domains, by the file that the report saves."
)
NUCLEI = together(
    _files("--nuclei", "input.nuclei", "Classified nuclei: CSV, HoVer-Net, QuPath or CellViT."),
    _setting(
        "--nuclei-scale",
        "input.nuclei_scale",
        "S",
        "The nuclei's x and y times S are the locations' coordinates.  [default: by the file's unit]",
        type=POSITIVE,
        multiple=True,
    ),
    _setting("--encoder", "appearance.encoder", "NAME", "What describes the image around each location."),
    _setting(
        "--microns-per-pixel",
        "nuclei.microns_per_pixel",
        "U",
        "The image's scale.  [default: from the spots' spacing]",
        type=POSITIVE,
    ),
)
REFERENCE = together(
    _setting(
        "--reference",
        "cell_types.reference",
        "FILE",
        "Labelled single cells with raw counts, for the cell types.  [default: built-in markers]",
        type=PATH,
    ),
    _setting(
        "--reference-labels", "cell_types.labels", "COLUMN", "The reference's obs column of cell types."
    ),
    _setting(
        "--reference-layer",
        "cell_types.reference_layer",
        "NAME",
        "The reference's layer of raw counts, or raw.  [default: X]",
    ),
)
DOMAINS = together(
    _setting(
        "--domains",
        "domains.n_domains",
        "K|auto",
        "The number of domains.  [default: auto]",
        type=_whole_or_auto,
    ),
    _setting("--use-rep", "domains.use_rep", "KEY", "Fit domains to this obsm embedding instead of counts."),
    _setting(
        "--composition",
        "domains.composition",
        "KEY|none",
        "An obsm table of nuclei, cell_types, an obs column of types, or none.",
    ),
    _setting(
        "--grid", "domains.grid", "SIDE", "Fit domains to squares of cells with this side.", type=POSITIVE
    ),
)
MARKS = _setting(
    "--marks",
    "marks.path",
    "FILE",
    "Learn the domains from marks: marks.csv, QuPath's GeoJSON or Loupe's CSV. Repeat it for several.",
    type=PATH,
    multiple=True,
)
GENE_SETS = _setting(
    "--gene-sets",
    "gene_sets.sets",
    "FILE",
    "Report each domain's and module's enriched sets: a GMT file, or decoupler's table.",
    type=PATH,
)
MARKERS = _setting(
    "--groupby", "markers.groupby", "COLUMN", "The obs column to find markers of.  [default: domain]"
)
MODULES = _setting(
    "--modules",
    "modules.n_modules",
    "C|auto",
    "The most modules to keep.  [default: auto]",
    type=_whole_or_auto,
)
UPSAMPLE = _setting(
    "--upsample", "upsample.key", "modules|domain", "Draw these results below the spot, from the image."
)
FIT = _setting("--fit", "transfer.fit", "PATH", "A saved fit, such as OUT/fits/domains.zarr.", type=PATH)
WORK = together(
    click.option("--seed", type=click.IntRange(0), metavar="N", help="The random seed.  [default: 0]"),
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Threads to use.  [default: every core]"
    ),
    click.option("--scheduler", metavar="ADDRESS", help="A dask scheduler to run the independent parts on."),
)


def preset(*choices: str) -> Callable[[Any], Any]:
    return click.option(
        "--preset", "presets", type=click.Choice(choices), multiple=True, help="Use a paper's own settings."
    )
