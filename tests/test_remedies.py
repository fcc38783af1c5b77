"""Every remedy in a message can be followed.

The refusals of each estimator are followed by running what they offer. All other messages are read
from the source, and the functions and arguments that they name must exist.
"""

import ast
import re
from pathlib import Path

import pytest
from test_conformance import ARGUMENTS, MODELS, NEEDED

import lmpy
from lmpy import LmpyError
from lmpy.expressions.functions.table import FUNCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")


def without_bar(model):
    parts = model.formula.split(" | ")
    return model.update(" | ".join([f"{parts[0]} + factor(id)", "0", *parts[2:]]))


# What a reader does on meeting each phrase, given the model and the call that was refused.
FOLLOWING = {
    "same formula with lm()": lambda m, call: call(lmpy.lm(m.formula, m.frame.source)),
    "before the bar": lambda m, call: call(without_bar(m)),
    "from its .responses": lambda m, call: lmpy.coef(next(iter(m.responses.values()))),
    "bootstrap()": lambda m, call: lmpy.bootstrap(m, b=5, seed=1),
    "cv()": lambda m, call: lmpy.cv(m, 3, seed=1),
    "compare()": lambda m, call: lmpy.compare(m, m, folds=3, seed=1),
    "diagnose()": lambda m, call: lmpy.diagnose(m),
    "delta_method()": lambda m, call: lmpy.delta_method(m, "x"),
    "confint()": lambda m, call: lmpy.confint(m),
    "most_influential()": lambda m, call: lmpy.most_influential(m),
    "Use ncv_test()": lambda m, call: lmpy.ncv_test(m),
}


@pytest.mark.parametrize("kind", MODELS)
def test_what_a_refusal_offers_can_be_done(kind):
    model, followed = MODELS[kind][0](), set()
    for name in sorted(NEEDED.keys() - {"save", "plot", "emmip", "boxcox"}):

        def call(m, name=name):
            return getattr(lmpy, name)(m, **ARGUMENTS.get(name, {}))

        try:
            call(model)
        except LmpyError as error:
            remedy = str(error).partition(". ")[2]
            for phrase, follow in FOLLOWING.items():
                if phrase in remedy and (phrase, name * ("()" not in phrase)) not in followed:
                    followed.add((phrase, name * ("()" not in phrase or "lm" in phrase)))
                    assert follow(model, call) is not None, f"{name}: {error}"


# Functions and arguments of other libraries, and R's words that lmpy reads or refuses by name.
FOREIGN = {
    *(
        "Error",
        "SSlogis",
        "form",
        "lag",
        "list",
        "varExp",
        "varIdent",
        "delta_scan",
        "iceberg_scan",
    ),
    *(
        "chunksize",
        "class",
        "engine",
        "na_values",
        "partitioning",
        "style",
        "thousands",
        "to_csv",
        "val",
    ),
}


def test_the_functions_and_arguments_that_messages_name_exist():
    known, messages = {*FOREIGN, *FUNCTIONS, *lmpy.__all__, *lmpy.plots.__all__}, []
    for path in Path(lmpy.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                arguments = [one.arg for one in ast.walk(node.args) if isinstance(one, ast.arg)]
                known |= {node.name, *(name.rstrip("_") for name in arguments), *arguments}
            elif isinstance(node, ast.Constant) and node not in docstrings:
                messages += [str(node.value)] * (str(node.value).count(" ") > 2)
    named = {
        name for text in messages for name in re.findall(r"(?<![\w.-])([A-Za-z]\w*)[(=]", text)
    }
    assert len(named) > 100
    assert named - known == set()
