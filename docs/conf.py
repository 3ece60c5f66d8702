"""Build with: sphinx-build -W docs docs/_build/html"""

import re

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import skgwo

project = "skgwo"
release = skgwo.__version__
copyright = "2027, the skgwo developers"

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
html_title = "skgwo"
default_role = "literal"
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
html_math_renderer = "mathml"

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "ignore_pattern": "paper",
    "abort_on_example_error": True,
    "write_computation_times": False,
}


def skip_inherited_plumbing(app, what, name, obj, skip, options):
    return skip or name == "get_metadata_routing" or name.endswith(("_request", "_"))


def unlink_scikit_learns_guide(app, what, name, obj, options, lines):
    lines[:] = [re.sub(r":ref:`([^`<]*) <\w+>`", r"\1", line) for line in lines]


def write_mathml(writer, node):
    """Browsers draw MathML themselves. Sphinx's default, MathJax, comes over the network."""
    is_block = isinstance(node, nodes.math_block)
    mathml = tex2mathml(node.astext(), is_block)
    writer.body.append(f"<p>{mathml}</p>" if is_block else mathml)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("autodoc-process-docstring", unlink_scikit_learns_guide, priority=100)
    app.connect("autodoc-skip-member", skip_inherited_plumbing)
