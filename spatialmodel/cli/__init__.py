"""The command line. Scientific libraries are imported only once a command has work to do."""

import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ..core.errors import InputError
from ..results.notes import LOG
from .commands import commands
from .console import safe_console

USER_ERROR = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A user's mistake gives one line and exit status 2."""
    # HDF5 cannot even read where the file system has no locks, and no file is ever written in place.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    with safe_console():
        _run(arguments)


class _Printer(logging.Handler):
    """Progress goes to standard output, and notes to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        is_note = record.levelno > logging.INFO
        click.echo(f"Note: {record.getMessage()}" if is_note else record.getMessage(), err=is_note)


def _run(arguments: Sequence[str] | None) -> NoReturn:
    handler = _Printer()
    level = LOG.level
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    try:
        commands.main(arguments, prog_name="spatialmodel", standalone_mode=False)
    except click.ClickException as error:
        _fail(error.format_message(), USER_ERROR)
    except InputError as error:
        _fail(str(error), USER_ERROR)
    except MemoryError:
        _fail("The memory ran out. Use fewer locations, genes or sections, or a larger machine.", USER_ERROR)
    except click.Abort:
        _fail("Interrupted. Nothing was written.", INTERRUPTED)
    finally:
        LOG.removeHandler(handler)
        LOG.setLevel(level)
    sys.exit(0)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"spatialmodel: {' '.join(message.split())}", err=True)
    sys.exit(status)
