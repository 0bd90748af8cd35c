"""Every public name is on an API page, and every public function has an example that gives what it shows."""

import doctest
import inspect
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import spatialmodel as sm
from spatialmodel.core import registry

DOCS = Path(__file__).parents[1] / "docs"
API_PAGE, FRAMEWORK_PAGE = ((DOCS / page).read_text("utf-8") for page in ("api.md", "framework.md"))


def public_objects(namespace):
    """Each name in `__all__` with its object, through the public subpackages."""
    for name in getattr(namespace, "__all__", []):
        value = getattr(namespace, name)
        if inspect.ismodule(value):
            yield from public_objects(value)
        else:
            yield f"{namespace.__name__}.{name}", value


PUBLIC = dict(public_objects(sm))
# A function with two public names is tested once.
NAMES = {value: name for name, value in PUBLIC.items() if inspect.isfunction(value)}
FUNCTIONS = {name: function for function, name in NAMES.items()}


def test_every_public_name_is_on_the_api_page():
    directives = re.findall(
        r"^(?:\.\. auto|```\{py:)(\w+)(?:::|\}) ([\w.]+)", API_PAGE + FRAMEWORK_PAGE, re.M
    )
    listed = []
    for kind, name in directives:
        value = pkgutil.resolve_name(name)
        listed += dict(public_objects(value)).values() if kind == "module" else [value]
    assert {"spatialmodel.tl.domains", "spatialmodel.models.domains.Normal"} <= set(PUBLIC)
    assert [name for name, value in PUBLIC.items() if value not in listed] == []


def test_the_api_page_shows_the_arguments_also_to_those_who_read_its_source():
    lines = API_PAGE.splitlines()
    names = re.findall(r"^\.\. autofunction:: ([\w.]+)", API_PAGE, re.M)
    assert "spatialmodel.tl.domains" in names
    for name in names:
        parameters = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
        signature = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        line = f".. autofunction:: {name}{signature}"
        assert lines.count(line) == 1, f"docs/api.md needs the line\n{line}"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_example(name, tmp_path, monkeypatch, request):
    if FUNCTIONS[name].__module__ == "spatialmodel.datasets._published":
        monkeypatch.setenv("SPATIALMODEL_DATA", str(request.getfixturevalue("shared") / "data" / "originals"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_by_hand", registry.Registry())
    example = doctest.DocTestParser().get_doctest(FUNCTIONS[name].__doc__, {"sm": sm}, name, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    outcome = runner.run(example)
    plt.close("all")
    assert outcome.attempted, "Every public function needs an example."
    assert not outcome.failed
