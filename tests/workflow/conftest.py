import pytest

import spatialmodel as sm
from spatialmodel.workflow.cohort import storing


@pytest.fixture
def unsaved(monkeypatch):
    """Collect each run's tables instead of writing its store and report, which take most of its time."""
    tables, write = [], sm.write

    def keep(data, path):
        tables.append(data["table"]) if str(path).endswith("result.zarr") else write(data, path)

    monkeypatch.setattr(sm, "write", keep)
    monkeypatch.setattr(storing, "lay_out", lambda *given: given[-1].mkdir())
    monkeypatch.setattr(storing, "write_rows", lambda *given: tables.append(given[3]))
    monkeypatch.setattr(storing, "close", lambda *_: None)
    monkeypatch.setattr(sm.report, "write", lambda *_, notes, **__: " ".join(notes))
    return tables
