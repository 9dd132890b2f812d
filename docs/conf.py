"""The manual as a site. Its source is the repository, so that links also work in a checkout."""

import medmodels

project, release = "medmodels", medmodels.__version__
root_doc = "docs/index"
include_patterns = ["docs/*.md", "vignettes/*.py", "CHANGELOG.md"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme, html_title, html_show_copyright = "furo", "medmodels", False
html_static_path, html_css_files = ["manual.css"], ["manual.css"]
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3

nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode, nb_execution_timeout, nb_execution_raise_on_error = "cache", 300, True
nb_merge_streams, nb_output_stderr = True, "warn"

default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types
napoleon_use_ivar = True
