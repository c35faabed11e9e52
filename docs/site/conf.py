"""Sphinx's settings. Nothing here may make the site, or its build, use the network."""

from fincompute import __version__

project = "fincompute"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "docs.site.fields"]

myst_heading_anchors = 4  # the anchors that a git host gives
smartquotes = False  # it would turn the two hyphens of an option into a dash
highlight_language = "text"

default_role = "literal"  # docstrings mark code as Markdown does
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_attr_annotations = False
napoleon_use_param = False
maximum_signature_line_length = 400

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_title = f"fincompute {release}"
html_copy_source = False
html_show_copyright = False
