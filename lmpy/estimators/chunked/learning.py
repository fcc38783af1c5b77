"""Learning levels, centres, polynomials and knots in passes before the fit.

Each call is tried on the first rows, until it asks for a statistic of all the rows. One pass
then answers every call that is waiting, and they are tried again. A call inside another goes first.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from lmpy.data.source import Source
from lmpy.estimators.chunked.expressions import Needs, Step, check_no_vectors
from lmpy.estimators.chunked.scan import Scan
from lmpy.expressions.evaluate import Evaluator, Learned
from lmpy.expressions.functions.pooling import Share, Unanswered, answering
from lmpy.support.errors import FormulaError, LmpyError, with_caret


def learn(needs: Needs, scan: Scan) -> Learned:
    """All that the expressions take from the rows, as if these were one frame."""
    learned = replace(needs.blank_record(), columns={c: scan.types[c] for c in needs.columns})
    pending: dict[str, list[Any]] = {text: [] for text in needs.steps}
    while True:
        waiting = []
        for text, step in needs.steps.items():
            if text in pending and step.inner.isdisjoint(pending):
                if _complete(step, pending[text], learned, scan.head):
                    del pending[text]
                else:
                    waiting.append((step, pending[text]))
        if not waiting:
            return learned
        merge = partial(_merge_shares, [step for step, _ in waiting])
        shares = scan.run(partial(_shares, waiting, learned), merge, "lm_chunked: learning")
        for (_, answers), share in zip(waiting, shares):
            answers.append(share.value)


def _complete(step: Step, answers: list[Any], learned: Learned, head: Source) -> bool:
    """Add the call to what is learned, unless it needs another answer."""
    if not any(step.per_row):
        # Stored, so that a call around it does not pool this constant over the chunks.
        learned.summaries[step.node.text] = Evaluator(head, learned).constant(step.node, step.text)
        return True
    check_no_vectors(step, Evaluator(head, learned))
    # What a call stores between two questions must not stay, or it would not ask the first again.
    trial = _copy(learned) if answers else learned
    if _ask(step, answers, Evaluator(head, trial)) is not None:
        return False
    learned.states, learned.summaries = trial.states, trial.summaries
    return True


def _ask(step: Step, answers: list[Any], evaluator: Evaluator) -> Share | None:
    try:
        with answering(answers):
            evaluator.constant(step.node, step.text)
    except Unanswered as question:
        return question.share
    return None


def _copy(learned: Learned) -> Learned:
    return replace(learned, states=dict(learned.states), summaries=dict(learned.summaries))


def _shares(waiting: list[tuple[Step, list[Any]]], learned: Learned, chunk: Source) -> list[Any]:
    evaluator = Evaluator(chunk, _copy(learned))
    return [_ask(step, answers, evaluator) for step, answers in waiting]


def _merge_shares(steps: list[Step], first: list[Share], second: list[Share]) -> list[Share]:
    both = []
    for step, a, b in zip(steps, first, second):
        try:
            both.append(Share(a.merge(a.value, b.value), a.merge))
        except LmpyError as error:
            message = f"In {step.node.text}: {error}"
            raise FormulaError(with_caret(message, step.text, *step.node.span)) from None
    return both
