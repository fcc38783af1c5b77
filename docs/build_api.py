"""Write docs/api.md from the docstrings. Run `python docs/build_api.py` after changing one."""

import inspect
import re
import textwrap
from functools import cache
from pathlib import Path

import lmpy
from lmpy.estimators.methods import METHODS, Result
from lmpy.printing.document import Printed
from lmpy.printing.table import ResultTable

PAGE = Path(__file__).with_name("api.md")

# A top-level function belongs to the area with the longest prefix of its module's name.
AREAS = {
    "Fitting": ("estimators.lm", "estimators.chunked", "inference.update"),
    "Reading a fit": tuple(
        f"inference.{name}"
        for name in ("extractors", "likelihood", "model_matrices", "summary", "predict")
    ),
    "Inference": ("inference", "covariance"),
    "Marginal means": ("marginal", "plots.emmip"),
    "Average effects": ("marginal.average_effects",),
    "Designed experiments": ("experiments", "estimators.aov"),
    "Panels and instruments": ("estimators.panel",),
    "Diagnostics": ("diagnostics", "smoothers", "plots"),
    "Reporting": ("reporting", "printing"),
    "Selection": ("selection", "validation", "estimators.best_subsets"),
    "Resampling": ("resampling",),
    "Other estimators": ("estimators",),
    "Saving": ("store", "estimators.load"),
}
# Results of functions that can return one of several types, and so name none.
UNNAMED_RESULTS = ("MlmResult", "MarginalMeans", "Contrasts")
# Members that lmpy's own modules call on a result, and users do not.
HOOKS = {
    "build",
    "of",
    "held_out",
    "report",
    "undefined",
    "unpredicted",
    "without",
    "terms",
    "ranking",
    "criteria",
    "denominator",
    *("changed_formula", "fit_of", "group_name", "grouped_rows", "has_own_covariance"),
    *("head_parts", "portable", "shown", "source"),
}
# Every printed result has these, so they are listed once, under ResultTable.
EXPORTS = {"to_latex", "to_html", "to_markdown", "to_docx", "to_excel"}


def public_functions():
    """Each public function, by the name that follows `lmpy.`."""
    names = [(name, getattr(lmpy, name)) for name in lmpy.__all__]
    names += [(f"plots.{name}", getattr(lmpy.plots, name)) for name in lmpy.plots.__all__]
    names += [("datasets.load", lmpy.datasets.load)]
    return {name: value for name, value in names if inspect.isfunction(value)}


def sections(documented):
    """The parts of a numpydoc docstring by heading; the opening text is under ""."""
    parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(documented) or "")
    return dict(zip(["", *parts[1::2]], (part.strip("\n") for part in parts[::2])))


def subclasses(kind):
    return [found for child in kind.__subclasses__() for found in (child, *subclasses(child))]


@cache
def result_types():
    """The types of lmpy's own that the public functions return."""
    functions = public_functions().values()
    returned = " ".join(str(inspect.signature(f).return_annotation) for f in functions)
    names = {*re.findall(r"\w+", returned), *UNNAMED_RESULTS}
    known = {kind.__name__: kind for kind in (*subclasses(Printed), *subclasses(ResultTable))}
    return {name: known[name] for name in sorted(names & known.keys())}


def area_of(name, function):
    if "." in name:
        return f"lmpy.{name.split('.')[0]}"
    module = function.__module__.removeprefix("lmpy.")
    matches = [(p, area) for area, prefixes in AREAS.items() for p in prefixes]
    return max((len(p), area) for p, area in matches if module.startswith(p))[1]


def link(name):
    # A class's heading says so, or BoxCox and boxcox would share an anchor.
    anchor = f"class-{name.lower()}" if name[0].isupper() else name.replace(".", "")
    return f"[`{name}`](#{anchor})"


def call(name, function, skip=0):
    """The signature, without annotations and with a default that is a function by its name."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    text = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", text).replace("=Ellipsis", "=...")


def prose(text):
    """Docstring text as Markdown: outside code, its symbols are not markup."""
    pieces = re.split(r"(`[^`]*`)", text.replace("``", "`"))
    pieces[::2] = [re.sub(r"([*<$~])", r"\\\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def entries(section):
    """The names, type and description of each entry in a list such as Parameters."""
    for head, body in re.findall(r"(?m)^(\S.*)((?:\n +.*|\n$)*)", section):
        names, _, kind = head.partition(" : ")
        yield names, kind, " ".join(body.split())


def bullet(names, kind, description):
    kind, description = kind and f" ({kind})", description and f": {description}"
    return f"- `{names}`" + prose(kind + description)


def body(documented):
    """A docstring as blocks of Markdown."""
    for heading, text in sections(documented).items():
        if heading == "Examples":
            yield f"```pycon\n{text}\n```".replace("<BLANKLINE>", "")
        elif heading == "Returns":
            for kind, _, description in entries(text):
                kind = link(kind) if kind in result_types() else prose(kind)
                yield f"Returns {kind}. {prose(description)}".rstrip()
        elif heading in ("Parameters", "Attributes", "Raises"):
            yield f"{heading}:"
            yield "\n".join(bullet(*entry) for entry in entries(text))
        else:
            yield prose(text)


def function_blocks(name, function):
    yield f"### {name}"
    shared = name.removeprefix("plots.")
    if shared != name and getattr(lmpy, shared, None) is function:
        yield f"The same function as {link(shared)}."
        return
    signature = textwrap.fill(call(name, function), 96, subsequent_indent="    ")
    yield f"```text\n{signature}\n```"
    yield from body(function)


def members(kind):
    """A bullet for each method, and for each property that the type's docstring does not list."""
    own = [base for base in reversed(kind.__mro__) if base.__module__.startswith("lmpy.")]
    found = {name: member for base in own for name, member in vars(base).items()}
    attributes = entries(sections(kind).get("Attributes", ""))
    listed = {name for names, _, _ in attributes for name in names.split(", ")}
    listed |= set() if kind is ResultTable else EXPORTS
    if issubclass(kind, Result):  # the rest is the protocol, which users do not call
        public = {*METHODS, *kind.own_attributes} if kind is lmpy.LmResult else kind.own_attributes
        found = {name: found[name] for name in public if name in found}
    for name, member in sorted(found.items()):
        if name.startswith("_") or name in HOOKS | listed:
            continue
        if member is getattr(lmpy, name, None) is not None:
            yield f"- `{name}(...)`: the function {link(name)}."
        elif inspect.isfunction(member):
            parts = sections(member)
            yield bullet(call(name, member, skip=1), "", " ".join(parts[""].split()))
            yield from (f"  {bullet(*entry)}" for entry in entries(parts.get("Parameters", "")))
        elif hasattr(member, "__get__") and member.__doc__:
            yield bullet(name, "", " ".join(sections(member)[""].split()))


def type_blocks(name, kind):
    yield f"### class {name}"
    yield from body(kind)
    if found := "\n".join(members(kind)):
        yield from ("Members:", found)


def build():
    """The text of the page."""
    areas = {area: {} for area in (*AREAS, "lmpy.plots", "lmpy.datasets")}
    for name, function in public_functions().items():
        areas[area_of(name, function)][name] = function_blocks(name, function)
    areas["Results"] = {name: type_blocks(name, kind) for name, kind in result_types().items()}
    areas["Errors and warnings"] = {
        name: (f"### class {name}", *body(kind), f"A subclass of `{kind.__base__.__name__}`.")
        for name in lmpy.__all__
        if inspect.isclass(kind := getattr(lmpy, name)) and issubclass(kind, Exception)
    }
    index = [f"| {area} | {' '.join(map(link, names))} |" for area, names in areas.items()]
    blocks = [
        "# API reference",
        "`python docs/build_api.py` writes this page from the docstrings, so edit those instead.",
        "\n".join(["| area | names |", "|---|---|", *index]),
    ]
    for area, names in areas.items():
        blocks += [f"## {area}", *(block for entry in names.values() for block in entry)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
