"""Imports point one way, and the numerical code stands without the data libraries."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import spatialmodel as sm

PACKAGE = Path(sm.__file__).parent
LAYERS = [
    {"core", "data", "results"},
    {"spatial"},
    {"display"},
    {"io"},
    {"histology"},
    {"models", "inference", "profiles"},
    {"pp", "tl", "get", "pl", "datasets"},
    {"report", "testing"},
    {"workflow"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported_packages(path):
    parents = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level == len(parents) + 1:
            yield from [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]


@pytest.mark.parametrize("package", sorted(LEVEL))
def test_imports_point_downwards(package):
    files = list((PACKAGE / package).rglob("*.py"))
    assert files
    upward = [
        (path.name, name)
        for path in files
        for name in imported_packages(path)
        if LEVEL.get(name, 0) > LEVEL[package]
    ]
    assert upward == []


def test_loading_the_components_imports_no_data_or_plotting_library():
    script = "import sys, spatialmodel as sm; sm.components(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "spatialmodel.models.domains" in loaded
    assert set(loaded).isdisjoint({"anndata", "spatialdata", "statsmodels", "matplotlib", "torch"})
