"""Prepares the base's agent, and draws it beside the change into the change's run file."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.runs import Base, Run, Setup
from evalkit.results.run_file import write_run
from evalkit.runner.base_checkout import base_tree
from evalkit.runner.base_facts import BaseFacts
from evalkit.runner.building import SetupFailed
from evalkit.runner.changes import unmatched_watch, watched_changes
from evalkit.runner.connecting import agent_for, kind_of, setup_of
from evalkit.runner.drawing import Drawing, Side
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import plan_run
from evalkit.runner.resuming import check_same_base
from evalkit.runner.trees import Unbuildable, scratch_folder
from evalkit.runner.variants import started_side
from evalkit.suite.loading import load_suite

log = logging.getLogger(__name__)

CHANGE, BASE = 0, 1
"""The sides, as a `Draw` numbers them."""


@dataclass(frozen=True, slots=True)
class Sides:
    """A run that has its base, with both agents ready."""

    run: Run
    drawing: Drawing
    change: Side
    base: Side | None
    """None where it could not be built or started."""

    def draw(self, first_pairs: Mapping[str, int], next_draws: Callable[[Run], Sequence[Draw]]) -> Run:
        """Draw the run's planned trials, with the base beside the first few of each case, and then rounds."""
        if self.base is None or (base := self.run.base_run) is None:
            return self.finish()
        options = replace(self.base.options, resume=self.change.options.resume)
        sides = (
            replace(self.change, run=self.run),
            replace(self.base, run=replace(base, planned=dict(first_pairs)), options=options, on_base=True),
        )
        return _joined(self.drawing.complete(sides, lambda runs: next_draws(_joined(runs))))

    def finish(self) -> Run:
        """Save the run with no call, where its header already settles the verdict."""
        return self.run if self.change.options.resume else _saved_undrawn(self.run)


def _joined(runs: Sequence[Run]) -> Run:
    run = runs[CHANGE]
    return replace(run, base=run.base and replace(run.base, trials=runs[BASE].trials))


def _saved_undrawn(run: Run) -> Run:
    assert run.path
    return write_run(replace(run, planned={}, adaptive=True, finished=True), run.path)


def skipped_run(config: Config, options: RunOptions, ref: str) -> Run | None:
    """A saved run with no trials, if nothing under `watch` has changed. It builds and imports nothing."""
    if options.resume or "model" in config.given or watched_changes(config, ref) != []:
        return None
    run = plan_run(config, options, imports=False)
    idle = unmatched_watch(config)
    warnings = (f"`watch` names {listing(idle)}, where git tracks no file.",) if idle else ()
    setup = replace(setup_of(run), commit=None, edits=None)
    base = Base(ref=ref, model=run.model, setup=setup, price=run.price, skipped=True, warnings=warnings)
    return _saved_undrawn(replace(run, base=base))


@contextmanager
def open_sides(
    run: Run, ref: str, config: Config, options: RunOptions, accepted: Callable[[Path], set[str]]
) -> Iterator[Sides]:
    """Have both agents ready to answer. Whatever can be refused is refused before the first paid call.

    Args:
        run: As `prepare_run` gives it, new or resumed.
        accepted: Given the base's history file, the cases that are not to be compared.
    """
    saved = run.base
    if options.resume and saved is None:
        raise FileError(run.path or run.name, "was begun without --base. Drop --base, or drop --resume.")
    with Drawing(run, config, options) as drawing:
        held = drawing.enter_context(ExitStack())
        pinned = saved.setup.commit if saved and saved.ref == ref else None
        tree = base_tree(ref, config, held.enter_context(scratch_folder()), commit=pinned)
        try:
            with tree.as_its_own_fault():
                theirs = tree.config(config)
        except Unbuildable as error:
            raise _cannot_run(ref, error) from None
        for provider in filter(None, {config.provider, theirs.provider}):
            theirs = kind_of(provider).as_base(theirs, config)
        change, side, failure = drawing.start(Side(run, config, options)), None, None
        facts = BaseFacts(
            ref, tree, agent_for(run, config, options), theirs, held.enter_context(ThreadPoolExecutor(1))
        )
        try:
            with tree.as_its_own_fault():
                side = started_side(drawing, tree, theirs, held, whose="the base", name="base")
        except Unbuildable as error:
            if saved or not (isinstance(error.__cause__, SetupFailed) or facts.lacks()):
                raise _cannot_run(ref, error) from None
            failure = drawing.scrubber.message(str(error), 6000)
            log.warning("The base cannot be run. %s", failure)
        excused, removed = accepted(theirs.history), _removed_cases(run, theirs)
        if removed:
            said = count(len(removed), "case"), listing([case.id for case in removed])
            log.warning("the verdict says nothing of %s that only the base has: %s.", *said)
        if saved and side:
            check_same_base(run, side.run)
        asked = (case for case in removed if not run.filter or any(map(case.matches, run.filters)))
        unbuilt = Setup(provider=theirs.provider or "stub", commit=tree.commit and tree.commit[:12])
        base = saved or Base(
            ref=ref,
            model=theirs.model or run.model,
            setup=setup_of(side.run) if side else unbuilt,
            price=side.run.price if side else None,
            accepted=tuple(case.id for case in run.cases if case.id in excused),
            removed=tuple(case.id for case in asked if case.id not in excused),
            failure=failure,
            lacks=facts.lacks(),
            uninstalled=facts.uninstalled(),
            same_code=facts.same_code(),
            identical=facts.identical,
            warnings=tuple(facts.warnings()),
            diff=drawing.scrubber.text(facts.diff.result()),
        )
        yield Sides(replace(run, base=base), drawing, change, side)


def _cannot_run(ref: str, error: Unbuildable) -> EvalkitError:
    cure = "Mend the base first, or name another with --base."
    return EvalkitError(f"the base '{one_line(ref, 80)}' cannot be run. {cure}\n{error}")


def _removed_cases(run: Run, theirs: Config) -> list[Case]:
    """Both sides get the working tree's cases, so a change could delete those that it breaks."""
    ours = {case.id for case in run.cases}.union(run.left_out)
    with suppress(EvalkitError):  # the change may be what mends the base's cases
        return [case for case in load_suite(theirs).cases if case.id not in ours]
    return []
