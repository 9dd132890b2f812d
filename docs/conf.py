"""The manual as a site. Its source is the repository, so that links also work in a checkout."""

import re

import medmodels

project, release = "medmodels", medmodels.__version__
root_doc = "docs/index"
include_patterns = ["docs/*.md", "vignettes/*.py", "CHANGELOG.md", "medmodels/*/data/LICENSES.md"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme, html_title, html_show_copyright = "furo", "medmodels", False
html_static_path, html_css_files = ["manual.css"], ["manual.css"]
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3

nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode, nb_execution_timeout, nb_execution_raise_on_error = "cache", 300, True
nb_merge_streams, nb_output_stderr = True, "remove"  # progress bars; the tests refuse warnings
# As in a script, a cell shows what it prints and draws, and not its last value.
nb_mime_priority_overrides = [("html", "text/plain", None)]
suppress_warnings = ["mystnb.mime_priority"]

default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types
napoleon_custom_sections, napoleon_use_param = [("Attributes", "params_style")], False
toc_object_entries_show_parents = "hide"


def hide_constructor(app, what, name, thing, options, signature, returns):
    """Users do not build results, whose fields are private."""
    return ("", None) if what == "class" and re.search(r"[( ]_", signature or "") else None


def setup(app):
    app.connect("autodoc-process-signature", hide_constructor)
