"""Prepares the base's agent, and draws it beside the change into the change's run file."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError, SetupError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.runs import Base, Run
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import load_function
from evalkit.runner.base_checkout import base_checkout, blaming_the_base
from evalkit.runner.base_process import BaseProcess
from evalkit.runner.connecting import check_provider, setup_of
from evalkit.runner.drawing import Drawing, Side
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import agent_of, differences
from evalkit.suite.loading import load_agent_files, load_suite

log = logging.getLogger(__name__)

CHANGE, BASE = 0, 1
"""The sides, as a `Draw` numbers them."""


@dataclass(frozen=True, slots=True)
class Sides:
    """A run that has its base, and how each side's agent is reached."""

    run: Run
    config: Config
    options: RunOptions
    base_config: Config
    base_options: RunOptions

    def draw(self, first_pairs: Mapping[str, int], next_draws: Callable[[Run], Sequence[Draw]]) -> Run:
        """Draw the run's planned trials, with the base beside the first few of each case, and then rounds."""
        run, base = self.run, self.run.base_run
        assert base
        sides = (
            Side(run, self.config, self.options),
            Side(replace(base, planned=dict(first_pairs)), self.base_config, self.base_options, on_base=True),
        )
        with Drawing(run, self.config, self.options) as drawing:
            return _joined(drawing.complete(sides, lambda runs: next_draws(_joined(runs))))


def _joined(runs: Sequence[Run]) -> Run:
    run = runs[CHANGE]
    return replace(run, base=run.base and replace(run.base, trials=runs[BASE].trials))


@contextmanager
def open_sides(
    run: Run, ref: str, config: Config, options: RunOptions, accepted: Callable[[Path], set[str]]
) -> Iterator[Sides]:
    """Have the base ready to answer. Whatever can be refused is refused before the first paid call.

    Args:
        run: As `prepare_run` gives it, new or resumed.
        accepted: Given the base's history file, the cases that are not to be compared.
    """
    saved = run.base
    if options.resume and saved is None:
        raise FileError(run.path or run.name, "was begun without --base. Drop --base, or drop --resume.")
    with ExitStack() as stack:
        pinned = saved.setup.commit if saved and saved.ref == ref else None
        checkout = stack.enter_context(base_checkout(ref, config, commit=pinned))
        theirs = checkout.config
        with blaming_the_base(ref, checkout.root):
            model, setup, price = agent_of(theirs, load_agent_files(theirs, run.cases))
            setup = replace(setup, commit=checkout.commit)
            # Both sides are priced alike, or a corrected price would pass for a rise in cost.
            price = config.prices.get(model, price)
            excused, removed = accepted(theirs.history), _removed_cases(run, theirs)
            filters = run.filters or (run.filter,) * (not run.chosen)
            asked = (case for case in removed if any(not name or case.matches(name) for name in filters))
            base = Base(
                ref=ref,
                model=model,
                setup=setup,
                price=price,
                accepted=tuple(case.id for case in run.cases if case.id in excused),
                removed=tuple(case.id for case in asked if case.id not in excused),
            )
            fresh = replace(run, base=base).base_run
            assert fresh
            outage = options.outage if fresh.scripted else None
            base_options = RunOptions(outage=outage, resume=options.resume)
            if setup.provider == "python":
                process = BaseProcess(checkout.root, checkout.working_root, theirs.folders)
                base_options = replace(base_options, executor=stack.enter_context(process))
            # With no cases, since the graders are the working tree's.
            check_provider(replace(fresh, cases=()), theirs, base_options, dry=False)
            if base_options.executor and setup.target:
                try:
                    base_options.executor.submit(_load_agent, setup.target, theirs.folders).result()
                except BrokenExecutor as error:
                    raise EvalkitError(f"While '{setup.target}' was being imported, {error}.") from None
        if removed:
            said = count(len(removed), "case"), listing([case.id for case in removed])
            log.warning("the verdict says nothing of %s that only the base has: %s.", *said)
        if saved:
            _check_same_base(run, saved.ref, fresh)
        yield Sides(run if saved else replace(run, base=base), config, options, theirs, base_options)


def _removed_cases(run: Run, theirs: Config) -> list[Case]:
    """Both sides get the working tree's cases, so a change could delete those that it breaks."""
    ours = {case.id for case in run.cases}.union(run.left_out)
    with suppress(EvalkitError):  # the change may be what mends the base's cases
        return [case for case in load_suite(theirs).cases if case.id not in ours]
    return []


def _load_agent(target: str, folders: Sequence[Path]) -> None:
    try:
        load_function(target, folders)
    except SetupError as error:
        raise SetupError(Scrubber().text(str(error))) from None


def _check_same_base(run: Run, ref: str, now: Run) -> None:
    before = run.base_run
    assert before
    changed = differences(before, now) + ["commit"] * (setup_of(before).commit != setup_of(now).commit)
    if changed:
        raise FileError(
            run.path or run.name,
            f"was begun against the base '{one_line(ref, 80)}', and this base differs from that in "
            f"its {listing(changed)}. Name the same one, or start a new run without --resume.",
        )
