import psutil
import pytest

import spatialmodel as sm
from spatialmodel.core import limits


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
