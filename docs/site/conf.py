"""Sphinx's settings. `make site` copies the pages beside this file, and builds them."""

import leastloss

project, release = "leastloss", leastloss.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints, autodoc_member_order = "none", "bysource"
napoleon_use_ivar, napoleon_use_rtype = True, False
smartquotes = False  # They would turn the two hyphens of a flag into a dash.
