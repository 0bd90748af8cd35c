"""Builds offline: no intersphinx, and the tutorials run on simulated tissue."""

import shutil
from importlib.metadata import version as installed_version
from pathlib import Path

project = "spatialmodel"
author = "The spatialmodel developers"
release = installed_version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False
default_role = "literal"

autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_rtype = False
myst_enable_extensions = ["amsmath", "colon_fence", "dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_output_stderr = "remove"

# Sphinx reads only what is below this folder.
HERE = Path(__file__).parent
shutil.rmtree(HERE / "tutorials", ignore_errors=True)
(HERE / "tutorials").mkdir()
for notebook in (HERE.parent / "tutorials").glob("*.ipynb"):
    shutil.copy(notebook, HERE / "tutorials")
