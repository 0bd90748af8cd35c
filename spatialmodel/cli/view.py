"""The command that opens a result in the browser, at full detail."""

import contextlib
import webbrowser
from pathlib import Path

import click

from ..core.errors import InputError
from . import options


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--port", type=click.IntRange(0, 65_535), default=0, help="The port.  [default: any free one]")
@click.option("--table-key", metavar="NAME", help="The table of a store that has several.")
@click.option("--browser/--no-browser", default=True, help="Open the page, or only print its address.")
def view(folder: Path, port: int, table_key: str | None, browser: bool) -> None:
    """Explore a result with the full scan, every cell and every gene.

    DIR is an output folder, or a store with results. The page is served to this machine only, until you
    press Ctrl-C. Nothing is changed.
    """
    from ..io.reading import read
    from ..report.run_record import RunRecord
    from ..report.server import Viewer

    folder = folder.expanduser().resolve()
    store = folder if folder.suffix in (".zarr", ".h5ad") else folder / "result.zarr"
    if not store.exists():
        raise InputError(f"There is no {store}. Give the folder that `spatialmodel run` wrote.")
    run = RunRecord(folder.name, [])
    if store.name == "result.zarr":  # With the run's notes, the page gives the same verdict as its report.
        run = RunRecord.of(store.with_name("report.html"), folder.name)
    with Viewer(read(store, table_key=table_key), run, table_key, port) as viewer:
        click.echo(f"Open {viewer.url}\nPress Ctrl-C to stop.")
        if browser:
            webbrowser.open(viewer.url)
        with contextlib.suppress(KeyboardInterrupt):
            viewer.serve_forever()
