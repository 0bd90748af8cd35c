import pytest

from spatialmodel.models.domains.defaults import PRESETS, Defaults


@pytest.fixture
def few_replicates(monkeypatch):
    """For tests of something else than the votes, which take most of a small fit's time."""
    monkeypatch.setitem(PRESETS, None, Defaults(n_replicates=4))
