"""Makes a command's flags from the option objects that it takes, and holds those that only commands have."""

import inspect
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

import typer

import evalkit
from evalkit.cli.output import emit, say
from evalkit.core.errors import EvalkitError
from evalkit.core.options import flags_of, keywords, option, switch
from evalkit.core.plaintext import one_line

if TYPE_CHECKING:
    from evalkit.reporting.recipes import Subject
    from evalkit.reporting.summaries.layout import Summary

log = logging.getLogger(__name__)

Json = dict[str, Any]
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def flag(metavar: str | None, help: str, *name: str) -> Any:
    """For a flag that one command alone has. Its name is its parameter's, unless one is given."""
    return typer.Option(*name, metavar=metavar, help=help, show_default=False)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help, show_default=False)


ConfigFile = Annotated[Path | None, flag("FILE", "The config, if not ./evalkit.toml.")]
Scheduler = Annotated[str | None, flag("ADDRESS", "Run a python agent's trials on this Dask scheduler.")]
OneRun = Annotated[Path, argument("RUN", "A run file, or another tool's log of one run.")]
Runs = Annotated[list[Path], argument("RUN...", "Run files, other tools' logs, or folders of them.")]


def settled(config: Path | None, *groups: Any) -> "evalkit.Config":
    """The config, with the keys that these options replace."""
    given = {key: value for group in groups for key, value in keywords(group).items()}
    return evalkit.load_config(config).with_settings(**given)


@dataclass(frozen=True, slots=True, kw_only=True)
class Outputs:
    report: Path | None = option("FILE", "Also write the HTML report here.", Path)
    notebook: Path | None = option("FILE", "Render your own copy of the notebook.", Path)
    param: list[str] | None = option("NAME=VALUE", "Set a parameter of the notebook, as text.", list[str])
    markdown: Path | None = option("FILE", "Write a summary for a pull request comment.", Path)
    junit: Path | None = option("FILE", "Write JUnit XML for a test dashboard.", Path)
    csv: Path | None = option("FILE", "Write each case's result as CSV.", Path)
    json: bool = switch("Print one JSON object a line, and nothing else.")

    def __post_init__(self) -> None:
        for text in self.param or ():
            if "=" not in text:
                cure = "Write NAME=VALUE, as in group=metadata.plan."
                raise EvalkitError(f"--param is '{one_line(text, 60)}'. {cure}")

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for name, _, value in (text.partition("=") for text in self.param or ())}

    def check(self, configs: Iterable["evalkit.Config"], *inputs: object) -> None:
        """Refuse, before any work, what could not be written after it."""
        from evalkit.results.outputs import check_outputs

        if (self.notebook or self.param) and not self.report:
            raise EvalkitError("--notebook and --param shape a report. Add --report FILE.")
        files = (self.report, self.markdown, self.junit, self.csv)
        check_outputs(files, configs=configs, inputs=(*inputs, self.notebook))

    def show(self, said: "Summary | str", as_json: Callable[[], Json | Iterable[Json]]) -> None:
        """Print any result: as text, or as one JSON object a line. Its warnings go to standard error."""
        if not isinstance(said, str):
            from evalkit.reporting.summaries.layout import terminal

            for warning in said.warnings:
                log.warning(warning)
            said = terminal(said)
        if not self.json:
            say(said)
            return
        objects = as_json()
        for one in [objects] if isinstance(objects, dict) else objects:
            emit(one)

    def page(self, subject: "Subject", out: Path | None, config: "evalkit.Config | Path | None") -> Path:
        return evalkit.report(subject, out, notebook=self.notebook, parameters=self.parameters, config=config)

    def write_report(self, subject: "Subject", config: "evalkit.Config | Path | None") -> None:
        if self.report:
            log.info("Report: %s", self.page(subject, self.report, config))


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
            parameters.append(parameter.replace(kind=_KEYWORD))
            continue
        wanted += ["param"] * ("notebook" in wanted)
        flags = [one for one in flags_of(group) if not wanted or one[0] in wanted]
        groups[name] = group, [field for field, _, _ in flags]
        for field, spelling, about in flags:
            parsed, default = (bool, False) if about.type is bool else (about.type | None, None)
            typed = Annotated[parsed, flag(about.metavar, about.help, spelling)]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(f"{name}_{field}", _KEYWORD, default=default, annotation=typed)
            )

    @wraps(command)
    def with_flags(**given: Any) -> None:
        for name, (group, fields) in groups.items():
            given[name] = group(**{field: given.pop(f"{name}_{field}") for field in fields})
        command(**given)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
