"""Finds what fell between the two ends, by the rounds and the verdict of `check --base`."""

from dataclasses import replace

from evalkit.analysis.blame.questions import Question
from evalkit.analysis.blame.variants import Variants
from evalkit.core.history import History
from evalkit.core.runs import Base
from evalkit.gating.judge import judge
from evalkit.gating.options import GateOptions
from evalkit.gating.rounds import Rounds
from evalkit.gating.verdicts import Verdict
from evalkit.runner.base_drawing import BASE, CHANGE
from evalkit.runner.connecting import setup_of
from evalkit.runner.ledger import Draw, outstanding


def check_ends(question: Question, variants: Variants) -> Verdict:
    """These trials choose the cases, so the search is not given them."""
    # A floor says nothing of a fall, and would only make the first round larger.
    config = question.config.model_copy(update={"floor": None})
    rounds = Rounds(History(), config, GateOptions(base=question.old))
    # The check is told of one model, since here an edit to `model` is a suspect like any other.
    base = Base(ref=question.old, model=question.run.model, setup=setup_of(question.run))
    run = rounds.planned(replace(question.run, base=base))
    pairs = rounds.first_pairs(run)
    draws: list[Draw] = outstanding(run)
    draws += [draw._replace(side=BASE) for draw in draws if draw.number < pairs.get(draw.case.id, 0)]
    while draws and variants.calls_left():
        new, old = (
            tuple(
                replace(trial, follow_up=draws[0].follow_up)
                for trial in variants.draw_end(
                    end, [(d.case.id, d.reworded) for d in draws if d.side == side]
                )
            )
            for side, end in ((CHANGE, "new"), (BASE, "old"))
        )
        base = replace(base, trials=base.trials + old, price=run.price)
        run = replace(run, trials=run.trials + new, base=base)
        draws = rounds.next_draws(run)
    return judge(rounds.control(run))
