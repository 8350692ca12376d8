"""Picks the provider that a run names. Each is imported only when it is the one in use."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, cast

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.runs import Run, Setup
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import keeping_working_folder
from evalkit.runner.grading import check_grading
from evalkit.runner.ledger import outstanding
from evalkit.runner.options import RunOptions
from evalkit.runner.providers.access import WIRES, scrubber_of
from evalkit.runner.providers.agent import Agent
from evalkit.runner.providers.wire import first_turn
from evalkit.suite.template import prompted
from evalkit.suite.yardstick import judge_calls

log = logging.getLogger(__name__)

AGENTS = {
    **dict.fromkeys(WIRES, "endpoint:ApiAgent"),
    "python": "python:PythonAgent",
    "command": "command:CommandAgent",
    "http": "service:ServiceAgent",
    "stub": "stub:StubAgent",
}
"""Each `provider`, and its class under `runner/providers/`."""


def agent_for(
    run: Run,
    config: Config,
    options: RunOptions,
    scrubber: Scrubber | None = None,
    environment: Mapping[str, str] | None = None,
) -> Agent:
    """The agent that a run names. Sides that are drawn together share one scrubber."""
    setup = setup_of(run)
    kind = kind_of(setup.provider)
    return kind(run, setup, config, options, scrubber or scrubber_for((run, config)), environment)


def kind_of(provider: str) -> type[Agent]:
    return cast(type[Agent], resolve_name(f"{__package__}.providers.{AGENTS[provider]}"))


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
    agent = agent_for(run, config, options)
    provider = agent.setup.provider
    if options.outage and not run.scripted:
        raise EvalkitError(f"--outage is for the scripted stub, and the provider is {provider}. Drop it.")
    if options.executor and not agent.in_process:
        only = f"Only a `python` target runs on an executor or on Dask, and the provider is {provider}."
        if config.has_own_agent:
            raise EvalkitError(f"{only} Drop it, and use --shard to spread the run over machines.")
        log.warning("%s It is called from here.", only)
    with running_user_code(agent.scrubber):
        check_grading(run, config, agent.scrubber, dry=dry)
        agent.check(dry=dry)


def warn_if_model_is_a_label(run: Run, config: Config, options: RunOptions) -> None:
    """An agent that cannot learn which model to use would be compared with itself."""
    if not (agent := agent_for(run, config, options)).heeds_model():
        log.warning(
            "%s is not told the model, so every --model runs the same agent. "
            "Have a function take (case, context) and use context.model, or put {{ model }} in `body`.",
            agent.destination,
        )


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
    """The URL, the `python` target, the command or the stub."""
    request: dict[str, Any] | None
    """The first call's body, or what the target or stub is given. None when there is nothing left to draw."""


def preview(run: Run, config: Config) -> Preview:
    agent, draws = agent_for(run, config, RunOptions()), outstanding(run)
    answered = {(trial.case, trial.index) for trial in run.trials if trial.gradable}
    asked = [draw.case for draw in draws if (draw.case.id, draw.number) not in answered]
    request = agent.request(first_turn(prompted(asked[0], agent.setup.template))) if asked else None
    return Preview(
        model=run.model,
        provider=agent.setup.provider,
        cases=len({draw.case.id for draw in draws}),
        calls=sum(len(case.turns) or 1 for case in asked),
        most_calls=sum((len(case.turns) or 1) * (agent.loop_limit(case) or 1) for case in asked),
        judge_calls=sum(judge_calls(draw.case) for draw in draws),
        destination=agent.destination,
        request=agent.scrubber.value(request),
    )
