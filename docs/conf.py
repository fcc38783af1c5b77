"""The site that `./run docs` builds from the manual, the notebooks and the docstrings.

The pages are plain Markdown that also reads well in the repository. So they hold no directive for
the navigation: a folder's README lists its pages, and the order of its links becomes the menu.
"""

import re
import shutil
from pathlib import Path

from pygments.lexers.special import TextLexer

import lmpy

project, release = "lmpy", lmpy.__version__
copyright = "2027, the lmpy developers"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/**", "notebooks/*", "data/README.md", "benchmarks/results.md"]
exclude_patterns = ["docs/_templates"]
templates_path = [str(Path(__file__).with_name("_templates"))]

default_role = "literal"
myst_heading_anchors = 4
nb_execution_mode = "off"  # the tests run the notebooks
autodoc_typehints = "none"
autodoc_class_signature = "separated"
autodoc_member_order = "bysource"
add_module_names = False
toc_object_entries_show_parents = "hide"
napoleon_use_rtype = napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
smartquotes = False

html_title = "lmpy"
html_theme = "pydata_sphinx_theme"
html_show_sourcelink = html_copy_source = False
html_sidebars = dict.fromkeys(["README", "CHANGELOG", "CONTRIBUTING"], [])
html_static_path, html_css_files = ["_static"], ["lmpy.css"]

SECTIONS = ["docs/README", "notebooks/README", "docs/api", "CHANGELOG", "CONTRIBUTING"]
# The members that lmpy's own modules call on a result, and users do not.
HOOKS = {
    *("of", "build", "laid_out", "with_test", "table_notes", "overall_test", "columns", "each"),
    *("held_out", "report", "undefined", "unpredicted", "without", "terms", "ranking", "criteria"),
    *("changed_formula", "fit_of", "fitted_places", "group_name", "grouped_rows", "key"),
    *("has_own_covariance", "head_parts", "portable", "shown", "source"),
}


def add_menu(app, name, source):
    """Give the front page and the two READMEs the hidden table of contents that Sphinx needs."""
    if name == "README":
        pages = SECTIONS
    elif name in SECTIONS[:2]:
        links = re.findall(r"\]\(([\w./-]+)\.(?:md|ipynb)\)", source[0])
        pages = [link for link in dict.fromkeys(links) if link != "api"]
    else:
        return
    source[0] += "\n```{toctree}\n:hidden:\n\n" + "\n".join(pages) + "\n```\n"


def skip_member(app, what, name, member, skip, options):
    """Leave out the hooks, and what a class inherits from pandas or another library."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return True if name in HOOKS or name[0] == "_" or not home.startswith("lmpy") else None


def add_index(app, exception):
    """A server looks for index.html."""
    if exception is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.add_lexer("output", TextLexer)
    app.connect("source-read", add_menu)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("build-finished", add_index)
