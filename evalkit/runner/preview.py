"""What a run would send, for `--dry-run`."""

from dataclasses import dataclass
from typing import Any

from evalkit.config import Config
from evalkit.providers.endpoint import WIRES, Endpoint
from evalkit.records import Run
from evalkit.runner.connecting import scrubber_for, setup_of
from evalkit.runner.schedule import outstanding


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
