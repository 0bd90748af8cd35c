import errno
import subprocess
import sys

import pytest

import spatialmodel as sm

HOLDER = """
import sys
from spatialmodel.io.stores.folder import output_folder
with output_folder(sys.argv[1]) as folder:
    (folder / "domains.csv").write_text("first")
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_run_is_refused_until_the_first_ends(tmp_path, killed):
    out = tmp_path / "out"
    command = [sys.executable, "-c", HOLDER, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(sm.InputError, match="Another run is writing"):
            sm.io.output_folder(out).__enter__()
        first.kill() if killed else first.communicate(b"\n")
    assert (out / "domains.csv").exists() != killed
    with sm.io.output_folder(out) as folder:
        (folder / "domains.csv").write_text("second")
    assert (out / "domains.csv").read_text() == "second"
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_written_and_other_runs_are_left_alone(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with sm.io.output_folder(tmp_path / "out") as first:
        with sm.io.output_folder(tmp_path / "out") as second:
            (second / "domains.csv").write_text("second")
        (first / "domains.csv").write_text("first")
    assert (tmp_path / "out/domains.csv").read_text() == "first"
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]
