"""Picks the provider that a run names. Each is imported only when it is the one in use."""

import logging
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.runs import Run, Setup
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import keeping_working_folder, load_function
from evalkit.runner.conversations import Provider
from evalkit.runner.grading import check_grading
from evalkit.runner.ledger import outstanding
from evalkit.runner.options import RunOptions
from evalkit.runner.providers.endpoint import WIRES, Endpoint, scrubber_of
from evalkit.runner.providers.wire import as_messages, assistant_message
from evalkit.suite.template import prompted
from evalkit.suite.yardstick import judge_calls

log = logging.getLogger(__name__)

_SAMPLING = ("temperature", "top_p", "top_k")


def setup_of(run: Run) -> Setup:
    if run.setup is None:
        raise EvalkitError("An imported run has no provider to draw trials from.")
    return run.setup


def scrubber_for(*sides: tuple[Run, Config]) -> Scrubber:
    """Hides the keys of these runs' agents and judges."""
    judges = [(config.judge.provider, config.judge) for _, config in sides if config.judge]
    agents = [(run.setup.provider if run.setup else "", config) for run, config in sides]
    return scrubber_of(*agents, *judges)


@contextmanager
def running_user_code(scrubber: Scrubber) -> Iterator[None]:
    """Keeps the user's prints out of `--json` and keys out of our messages, and undoes any `chdir`."""
    try:
        with redirect_stdout(sys.stderr), keeping_working_folder():
            yield
    except SetupError as error:
        scrubber.read_environment()
        raise SetupError(scrubber.text(str(error))) from None


def check_provider(run: Run, config: Config, options: RunOptions, *, dry: bool) -> None:
    """Raise now what would otherwise stop the run at its first trial, or at a later case's."""
    setup = setup_of(run)
    if options.outage and not run.scripted:
        raise EvalkitError(
            f"--outage is for the scripted stub, and the provider is {setup.provider}. Drop it."
        )
    if options.executor and setup.provider != "python":
        log.warning("Only a `python` target runs on an executor; %s is called from here.", setup.provider)
    with running_user_code(scrubber_for((run, config))):
        check_grading(run, config, dry=dry)
        if run.scripted:
            _stub(run, options)
        elif setup.provider == "python":
            target = _target(setup)
            if not options.executor:  # a heavy agent may be installed only on the workers
                load_function(target, config.folders)
        else:
            _check_endpoint(run, config, dry=dry)


def warn_if_model_is_a_label(run: Run, config: Config, options: RunOptions) -> None:
    """An agent that cannot learn which model to use would be compared with itself."""
    if (target := setup_of(run).target) and not options.executor:
        from evalkit.runner.providers.agent import context_parameter

        if context_parameter(load_function(target, config.folders)) is None:
            log.warning(
                "%s takes no `context`, so every --model runs the same agent. "
                "Define it with (case, context), and have it use context.model.",
                target,
            )


@asynccontextmanager
async def open_provider(
    run: Run, config: Config, options: RunOptions, scrubber: Scrubber
) -> AsyncIterator[Provider]:
    setup = setup_of(run)
    if run.scripted:
        yield _stub(run, options)
    elif setup.provider == "python":
        from evalkit.runner.providers.agent import Agent, AgentProvider, Context

        folders = tuple(folder.resolve() for folder in config.folders)
        yield AgentProvider(
            agent=Agent(target=_target(setup), folders=folders, timeout=config.timeout),
            context=Context(
                model=run.model, system=setup.system, temperature=setup.temperature, params=config.params
            ),
            tools=setup.tools,
            scrubber=scrubber,
            executor=options.executor,
            queued=config.concurrency,
        )
    else:
        from evalkit.runner.providers.transport import connect

        async with connect(Endpoint(run.model, setup, config), config.timeout) as provider:
            yield provider


def _stub(run: Run, options: RunOptions) -> Provider:
    from evalkit.runner.providers.stub import stub_for

    return stub_for(run, options.outage)


def _target(setup: Setup) -> str:
    if not setup.target:
        raise SetupError('The `python` provider needs a `target`. Add one, such as target = "agent:answer".')
    return setup.target


def _check_endpoint(run: Run, config: Config, *, dry: bool) -> None:
    setup = setup_of(run)
    endpoint = Endpoint(run.model, setup, config)
    bodies = (endpoint.request(_in_outline(case)).body for case in run.cases)
    sampling = {name for body in bodies for name in _SAMPLING if name in body}
    if not dry:
        endpoint.headers()
    if sampling and setup.provider == "anthropic" and endpoint.is_vendors:
        log.warning("Anthropic's API has dropped `%s`, and may refuse these requests.", min(sampling))


def _in_outline(case: Case) -> Case:
    """A conversation as its last request would have it, with a stand-in for each of the agent's answers."""
    said = [message for turn in case.turns for message in (*as_messages(turn.input), assistant_message("…"))]
    return replace(case, input=said[:-1]) if said else case


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview:
    model: str
    provider: str
    cases: int
    calls: int
    """To the agent, before any retry: one for each turn."""
    most_calls: int
    """Were every tool loop to run to its limit."""
    judge_calls: int
    """At most, since a reply that fails a cheap check is not judged."""
    destination: str
    """The URL, the `python` target, or the stub."""
    request: dict[str, Any] | None
    """The first call's body, or what the target or stub is given. None when there is nothing left to draw."""


def preview(run: Run, config: Config) -> Preview:
    setup, draws = setup_of(run), outstanding(run)
    endpoint = Endpoint(run.model, setup, config) if setup.provider in WIRES else None
    answered = {(trial.case, trial.index) for trial in run.trials if trial.gradable}
    asked = [draw.case for draw in draws if (draw.case.id, draw.number) not in answered]
    request = None
    if asked:
        case = prompted(asked[0], setup.template)
        case = replace(case, input=as_messages(case.turns[0].input)) if case.turns else case
        request = endpoint.request(case).body if endpoint else {"id": case.id, "input": case.input}
    return Preview(
        model=run.model,
        provider=setup.provider,
        cases=len({draw.case.id for draw in draws}),
        calls=sum(len(case.turns) or 1 for case in asked),
        most_calls=sum((len(case.turns) or 1) * (loop_limit(case, setup, config) or 1) for case in asked),
        judge_calls=sum(judge_calls(draw.case) for draw in draws),
        destination=endpoint.address if endpoint else setup.target or "the scripted stub",
        request=scrubber_for((run, config)).value(request),
    )


def loop_limit(case: Case, setup: Setup, config: Config) -> int | None:
    """The most calls in a turn, where the tool loop is evalkit's to run. A `python` target runs its own."""
    if case.tool_results is None or setup.provider not in WIRES:
        return None
    return case.max_steps or config.max_steps
