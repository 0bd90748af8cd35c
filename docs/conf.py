"""Builds offline, without intersphinx, if SPATIALMODEL_SHARED holds the tutorials' data."""

import os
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

autodoc_typehints = "both"
autodoc_typehints_description_target = "documented_params"
maximum_signature_line_length = 100
python_use_unqualified_type_names = True
autodoc_member_order = "bysource"
# Returns are written as prose, which Napoleon would cut into one item for each line.
napoleon_custom_sections = ["Returns"]
myst_enable_extensions = ["amsmath", "colon_fence", "dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_output_stderr = "remove"

HERE = Path(__file__).resolve().parent

# Without these copies, the tutorials download their sections.
originals = Path(os.environ.get("SPATIALMODEL_SHARED", HERE.parents[1] / "shared")) / "data" / "originals"
if originals.is_dir():
    os.environ["SPATIALMODEL_DATA"] = str(originals.resolve())

# Under another backend, the tutorials would silently lose their figures.
os.environ.pop("MPLBACKEND", None)

# Sphinx reads only what is below this folder.
shutil.rmtree(HERE / "tutorials", ignore_errors=True)
(HERE / "tutorials").mkdir()
for notebook in (HERE.parent / "tutorials").glob("*.ipynb"):
    shutil.copy2(notebook, HERE / "tutorials")
