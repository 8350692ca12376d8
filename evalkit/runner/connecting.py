"""Picks the provider that a run names. Each is imported only when it is the one in use."""

import logging
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.runs import Run, Setup
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import load_function
from evalkit.runner.ledger import outstanding
from evalkit.runner.options import RunOptions
from evalkit.runner.providers.base import Provider
from evalkit.runner.providers.endpoint import WIRES, Endpoint
from evalkit.suite.grading import Grader

log = logging.getLogger(__name__)

_SAMPLING = ("temperature", "top_p", "top_k")


def setup_of(run: Run) -> Setup:
    if run.setup is None:
        raise EvalkitError("An imported run has no provider to draw trials from.")
    return run.setup


def scrubber_for(run: Run, config: Config) -> Scrubber:
    wire = WIRES.get(setup_of(run).provider)
    return Scrubber(config.api_key_env or (wire.key_variable if wire else None), config.base_url)


@contextmanager
def running_user_code(run: Run, config: Config) -> Iterator[None]:
    """Keeps an agent's or a grader's prints out of `--json`, and its keys out of our messages."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SetupError as error:
        raise SetupError(scrubber_for(run, config).text(str(error))) from None


def check_provider(run: Run, config: Config, options: RunOptions, *, dry: bool) -> None:
    """Raise now what would otherwise stop the run at its first trial, or at a later case's."""
    setup = setup_of(run)
    if options.outage and not run.scripted:
        raise EvalkitError(
            f"--outage is for the scripted stub, and the provider is {setup.provider}. Drop it."
        )
    if options.executor and setup.provider != "python":
        log.warning("Only a `python` target runs on an executor; %s is called from here.", setup.provider)
    with running_user_code(run, config):
        Grader(run.cases, config.folder)
        if run.scripted:
            _stub(run, options)
        elif setup.provider == "python":
            target = _target(setup)
            if not options.executor:  # a heavy agent may be installed only on the workers
                load_function(target, config.folder)
        else:
            _check_endpoint(run, config, dry=dry)


@asynccontextmanager
async def open_provider(run: Run, config: Config, options: RunOptions) -> AsyncIterator[Provider]:
    setup = setup_of(run)
    if run.scripted:
        yield _stub(run, options)
    elif setup.provider == "python":
        from evalkit.runner.providers.agent import Agent, AgentProvider

        agent = Agent(target=_target(setup), folder=config.folder.resolve(), timeout=config.timeout)
        yield AgentProvider(agent, setup.tools, options.executor, config.concurrency)
    else:
        from evalkit.runner.providers.transport import connect

        async with connect(Endpoint(run.model, setup, config), config.timeout) as provider:
            yield provider


def _stub(run: Run, options: RunOptions) -> Provider:
    from evalkit.runner.providers.stub import StubProvider

    return StubProvider(run.model, setup_of(run).system, run.name, options.outage or 0.0)


def _target(setup: Setup) -> str:
    if not setup.target:
        raise SetupError('The `python` provider needs a `target`. Add one, such as target = "agent:answer".')
    return setup.target


def _check_endpoint(run: Run, config: Config, *, dry: bool) -> None:
    endpoint = Endpoint(run.model, setup_of(run), config)
    bodies = (endpoint.request(case).body for case in run.cases)
    sampling = {name for body in bodies for name in _SAMPLING if name in body}
    if not dry:
        endpoint.headers()
    if sampling and setup_of(run).provider == "anthropic" and not config.base_url:
        log.warning("Anthropic's API has dropped `%s`, and may refuse these requests.", min(sampling))


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview:
    model: str
    provider: str
    cases: int
    calls: int
    """Before any retry."""
    destination: str
    """The URL, the `python` target, or the stub."""
    request: dict[str, Any] | None
    """The first call's body, or what the target or stub is given. None when there is nothing left to draw."""


def preview(run: Run, config: Config) -> Preview:
    setup, draws = setup_of(run), outstanding(run)
    endpoint = Endpoint(run.model, setup, config) if setup.provider in WIRES else None
    request = None
    if draws:
        case = draws[0].case
        request = endpoint.request(case).body if endpoint else {"id": case.id, "input": case.input}
    return Preview(
        model=run.model,
        provider=setup.provider,
        cases=len({draw.case.id for draw in draws}),
        calls=len(draws),
        destination=endpoint.address if endpoint else setup.target or "the scripted stub",
        request=scrubber_for(run, config).value(request),
    )
