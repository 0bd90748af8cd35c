"""Turns the report's parts into HTML, with its scripts and assets inside."""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import jinja2

from .aliases import Aliases
from .findings import meaning
from .packing import data_uri, media_type
from .pieces import LEAST_LOCATIONS, MOST_PIECES
from .sentences import capitalized, counted
from .tables import Table


def render(
    context: dict[str, Any], manifest: dict[str, Any], assets: Mapping[str, bytes], aliases: Aliases | None
) -> Iterator[str]:
    """Yield the page in pieces. With `aliases`, all of its text passes through them."""
    hidden = (lambda value: value) if aliases is None else aliases.hidden
    tables: dict[str, bytes] = {}

    def stored(table: Table) -> dict[str, Any]:
        """Keep a table's bytes for the end of the page, and describe it where it stands."""
        name = table.id
        while f"table/{name}" in tables:  # A user's key may be the name of one of the page's own tables.
            name += "_"
        description, tables[f"table/{name}"] = table.packed()
        return description | {"id": name, "stored": hidden(description["stored"])}

    def embedded() -> Iterator[tuple[str, str]]:
        for name, content in (tables | dict(assets)).items():
            yield name, data_uri(content, media_type(name))

    import_map = json.dumps({"imports": dict(_scripts(files("spatialmodel.report") / "scripts", "report"))})
    digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
    environment = _environment() if aliases is None else _environment().overlay(finalize=hidden)
    return environment.get_template("page.html").generate(
        context,
        manifest=manifest | {"layers": hidden(manifest["layers"]), "domains": hidden(manifest["domains"])},
        import_map=import_map,
        import_map_hash=f"sha256-{digest}",
        entry=data_uri(b'import "report/main.js";', "text/javascript"),
        stored=stored,
        embedded=embedded,
    )


def _scripts(folder: Traversable, prefix: str) -> Iterator[tuple[str, str]]:
    """Each module under the name that the others import it by. So one file holds them, with no bundler."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _scripts(entry, f"{prefix}/{entry.name}")
        else:
            yield f"{prefix}/{entry.name}", data_uri(entry.read_bytes(), "text/javascript")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spatialmodel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals |= {"least_in_piece": LEAST_LOCATIONS, "most_pieces": MOST_PIECES}
    environment.filters |= {
        "thousands": lambda n: f"{n:,}",
        "counted": counted,
        "capitalized": capitalized,
        "percent": lambda share, digits=0: f"{share:.{digits}%}",
        "meaning": meaning,
    }
    return environment
