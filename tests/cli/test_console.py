"""Printing never costs a result."""

import io
import os
import sys

import click
import pytest

from spatialmodel.io.stores.folder import output_folder
from spatialmodel.workflow import running as pipeline


@pytest.fixture
def run(command, monkeypatch, tmp_path):
    """Run a command that prints just before its results are swapped in, as the report's verdict is."""

    def work(settings, out, *_):
        with output_folder(out) as folder:
            (folder / "report.html").touch()
            click.echo("25 µm from Größe")

    def printing_to(stream):
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "carry_out", work)
            patch.setattr(sys, "stdout", stream)
            assert command("run", "section.h5ad", "--out", tmp_path / "out") == 0
        assert (tmp_path / "out/report.html").exists()

    return printing_to


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [
        ("gbk", r"25 um from Gr\xf6\xdfe"),
        ("ascii", r"25 um from Gr\xf6\xdfe"),
        ("cp1252", "25 µm from Größe"),
    ],
)
def test_what_a_console_cannot_show_is_respelt(run, encoding, shown):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    run(stream)
    assert stream.buffer.getvalue().decode(encoding).splitlines()[0] == shown


def test_a_pipe_whose_reader_is_gone_stops_nothing(run):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w", encoding="utf-8") as stream:
        run(stream)
