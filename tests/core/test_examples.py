"""The examples in the public functions' docstrings run, and give what they show."""

import doctest
import inspect

import matplotlib.pyplot as plt
import pytest

import spatialmodel as sm

NAMESPACES = [sm, sm.pp, sm.tl, sm.get, sm.pl, sm.io, sm.report, sm.datasets, sm.testing]
FUNCTIONS = {
    f"{namespace.__name__}.{name}": getattr(namespace, name)
    for namespace in NAMESPACES
    for name in namespace.__all__
    if inspect.isfunction(getattr(namespace, name))
}


@pytest.mark.parametrize("name", [name for name, function in FUNCTIONS.items() if ">>>" in function.__doc__])
def test_example(name, tmp_path, monkeypatch, request):
    if FUNCTIONS[name].__module__ == "spatialmodel.datasets._published":
        monkeypatch.setenv("SPATIALMODEL_DATA", str(request.getfixturevalue("shared") / "data" / "originals"))
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(FUNCTIONS[name].__doc__, {"sm": sm}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    outcome = runner.run(example)
    plt.close("all")
    assert outcome.attempted
    assert not outcome.failed
