"""Gives a command the flags of the option objects that it takes, and holds those that only commands have."""

import inspect
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args, get_origin

import typer

from evalkit.cli.output import emit, say
from evalkit.core.errors import EvalkitError
from evalkit.core.options import flags_of, option, switch
from evalkit.core.plaintext import one_line

if TYPE_CHECKING:
    from evalkit.core.config import Config
    from evalkit.reporting.reports import Subject
    from evalkit.reporting.summaries.layout import Summary
    from evalkit.results.loading import ConfigSource

log = logging.getLogger(__name__)

T = TypeVar("T")
JsonLines = dict[str, Any] | Iterable[dict[str, Any]]

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config, if not ./evalkit.toml.", show_default=False),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run a python agent's trials on this Dask scheduler.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line, and nothing else.")]


@dataclass(frozen=True, slots=True, kw_only=True)
class NotebookOptions:
    notebook: Path | None = option("FILE", "Render your own copy of the notebook.", Path)
    param: list[str] | None = option("NAME=VALUE", "Set a parameter of the notebook, as text.", list[str])

    def __post_init__(self) -> None:
        for text in self.param or ():
            if "=" not in text:
                cure = "Write NAME=VALUE, as in group=metadata.plan."
                raise EvalkitError(f"--param is '{one_line(text, 60)}'. {cure}")

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for name, _, value in (text.partition("=") for text in self.param or ())}


@dataclass(frozen=True, slots=True, kw_only=True)
class Outputs(NotebookOptions):
    report: Path | None = option("FILE", "Also write the HTML report here.", Path)
    markdown: Path | None = option("FILE", "Write a summary for a pull request comment.", Path)
    junit: Path | None = option("FILE", "Write JUnit XML for a test dashboard.", Path)
    csv: Path | None = option("FILE", "Write each case's result as CSV.", Path)
    json: bool = switch("Print one JSON object a line, and nothing else.")

    def check(self, configs: Iterable["Config"], *inputs: object) -> None:
        """Refuse, before any work, what could not be written after it."""
        from evalkit.results.outputs import check_outputs

        if (self.notebook or self.param) and not self.report:
            raise EvalkitError("--notebook and --param shape a report. Add --report FILE.")
        files = (self.report, self.markdown, self.junit, self.csv)
        check_outputs(files, configs=configs, inputs=(*inputs, self.notebook))

    def show(self, result: T, as_text: Callable[[T], str], as_json: Callable[[T], JsonLines]) -> None:
        """Print any result: as text, or as one JSON object a line."""
        if not self.json:
            say(as_text(result))
            return
        objects = as_json(result)
        for one in [objects] if isinstance(objects, dict) else objects:
            emit(one)

    def summarise(self, summary: "Summary", as_json: Callable[[], JsonLines]) -> None:
        """The same for a result that has a summary. Its warnings go to standard error."""
        from evalkit.reporting.summaries.layout import terminal

        for warning in summary.warnings:
            log.warning(warning)
        self.show(summary, terminal, lambda _: as_json())

    def write_report(self, subject: "Subject", config: "ConfigSource") -> None:
        if self.report:
            from evalkit.reporting.reports import report

            page = report(
                subject, self.report, notebook=self.notebook, parameters=self.parameters, config=config
            )
            log.info("Report: %s", page)


Printing = Annotated[Outputs, "json"]
Reporting = Annotated[Outputs, "report", "notebook", "json"]


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each parameter that is an options dataclass into its flags, and hand the command the object.

    `Annotated[RunOptions, "seed", "out"]` offers only those fields.
    """
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        hint = parameter.annotation
        group, *wanted = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if not (isinstance(group, type) and is_dataclass(group)):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        wanted += ["param"] * ("notebook" in wanted)
        flags = [one for one in flags_of(group) if not wanted or one[0] in wanted]
        groups[name] = group, [field for field, _, _ in flags]
        for field, spelling, flag in flags:
            described = typer.Option(spelling, metavar=flag.metavar, help=flag.help, show_default=False)
            parsed, default = (bool, False) if flag.type is bool else (flag.type | None, None)
            parameters.append(
                inspect.Parameter(
                    f"{name}_{field}",
                    parameter.KEYWORD_ONLY,
                    default=default,
                    annotation=Annotated[parsed, described],
                )
            )

    @wraps(command)
    def with_flags(**given: Any) -> None:
        for name, (group, fields) in groups.items():
            given[name] = group(**{field: given.pop(f"{name}_{field}") for field in fields})
        command(**given)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
