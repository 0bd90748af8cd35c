"""The command that opens a result in the browser, at full detail."""

import contextlib
import threading
import webbrowser
from pathlib import Path
from typing import Any

import click

from ..core.errors import InputError
from . import options


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--port", type=click.IntRange(0, 65_535), default=0, help="The port.  [default: any free one]")
@click.option("--table-key", metavar="NAME", help="The table of a store that has several.")
@click.option("--browser/--no-browser", default=True, help="Open the page, or only print its address.")
def view(folder: Path, port: int, table_key: str | None, browser: bool) -> None:
    """Explore a result with the full scan, every cell and every gene, and mark the tissue.

    DIR is an output folder, or a store with results. The page is served to this machine only, until you
    press Ctrl-C. Marks are saved in DIR/marks.csv. Nothing else changes unless you press Finish.
    """
    from ..io.marks import MARKS_FILE
    from ..io.reading import read
    from ..report.run_record import RunRecord
    from ..report.server import Marking, Viewer
    from ..workflow.finishing import finish_marking

    folder = folder.expanduser().resolve()
    store = folder if folder.suffix in (".zarr", ".h5ad") else folder / "result.zarr"
    if not store.exists():
        raise InputError(f"There is no {store}. Give the folder that `spatialmodel run` wrote.")
    is_output = store.name == "result.zarr"

    def opened() -> tuple[Any, RunRecord]:
        # With the run's notes, the page gives the same verdict as its report.
        run = (
            RunRecord.of(store.with_name("report.html"), folder.name)
            if is_output
            else RunRecord(folder.name, [])
        )
        return read(store, table_key=table_key), run

    def finished() -> tuple[Any, RunRecord]:
        finish_marking(store.parent, table_key)
        click.echo(f"The results in {store.parent} now follow the marks.")
        return opened()

    marking = Marking(
        store.with_name(MARKS_FILE if is_output else f"{store.stem}_{MARKS_FILE}"),
        finished if is_output and store.with_name("settings.toml").exists() else None,
    )
    with Viewer(*opened(), table_key, port, marking) as viewer:
        click.echo(f"Open {viewer.url}\nPress Ctrl-C to stop.")
        if browser:
            # A terminal's browser, or one named in BROWSER, returns only when it is closed.
            threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            viewer.serve_forever()
        if viewer.session and (rescued := viewer.session.ledger.rescue()):
            click.echo(f"{marking.path} could not be written, so the marks are in {rescued}.")
