"""Gives a command the flags of the option objects that it takes, and holds those that only commands have."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from evalkit.core.errors import EvalkitError
from evalkit.core.options import flags_of, option, switch

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config, if not ./evalkit.toml.", show_default=False),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run a python agent's trials on this Dask scheduler.")
]
_JSON_HELP = "Print one JSON object a line, and nothing else."
Json = Annotated[bool, typer.Option("--json", help=_JSON_HELP)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outputs:
    report: Path | None = option("FILE", "Also write the HTML report here.", Path)
    notebook: Path | None = option("FILE", "Render your own copy of the notebook.", Path)
    param: list[str] | None = option("NAME=VALUE", "Set a parameter of that notebook, as text.", list[str])
    markdown: Path | None = option("FILE", "Write a summary for a pull request comment.", Path)
    junit: Path | None = option("FILE", "Write JUnit XML for a test dashboard.", Path)
    csv: Path | None = option("FILE", "Write each case's result as CSV.", Path)
    json: bool = switch(_JSON_HELP)

    def check_notebook(self) -> None:
        if (self.notebook or self.param) and not self.report:
            raise EvalkitError("--notebook and --param shape a report. Add --report FILE.")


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
