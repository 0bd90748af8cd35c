import subprocess
import sys

import pytest

import spatialmodel as sm

HOLDER = """
import sys
from spatialmodel.io.folder import output_folder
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
