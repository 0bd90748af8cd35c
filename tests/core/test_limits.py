import errno
import subprocess
import sys

import psutil
import pytest

import spatialmodel as sm
from spatialmodel.core import limits
from spatialmodel.core.compiled import compiled


def test_the_limit_of_an_enclosing_job_counts(tmp_path, monkeypatch):
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text(f"{psutil.Process().memory_info().rss + 2**28}\n")
    monkeypatch.setattr(limits, "_OWN_GROUP", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    assert limits.free_memory() == pytest.approx(2**28, rel=0.1)
    limits.require_memory(2**27, "A small fit")
    with pytest.raises(sm.InputError, match=r"A large fit needs about 1\.0 GiB"):
        limits.require_memory(2**30, "A large fit")


def test_a_version_1_control_group_counts(tmp_path, monkeypatch):
    (tmp_path / "memory" / "slurm").mkdir(parents=True)
    (tmp_path / "own").write_text("5:cpu,cpuacct:/other\n4:memory:/slurm/job_7\n0::/\n")
    (tmp_path / "memory" / "memory.limit_in_bytes").write_text("9223372036854771712\n")
    limit = psutil.Process().memory_info().rss + 2**28
    (tmp_path / "memory" / "slurm" / "memory.limit_in_bytes").write_text(f"{limit}\n")
    monkeypatch.setattr(limits, "_OWN_GROUP", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    assert limits.free_memory() == pytest.approx(2**28, rel=0.1)


def test_the_shells_limit_counts():
    script = "from spatialmodel.core.limits import free_memory; print(free_memory())"
    command = ["bash", "-c", 'ulimit -v 500000; exec "$0" -c "$1"', sys.executable, script]
    free = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert 300_000 * 1024 < free < 500_000 * 1024


def test_a_full_disk_under_the_compilers_cache_stops_nothing(monkeypatch):
    refused = []

    def full(*_):
        refused.append(True)
        raise OSError(errno.ENOSPC, "No space left on device")

    def double(x):
        return 2 * x

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full)
    assert compiled(double)(21) == 42
    assert refused
