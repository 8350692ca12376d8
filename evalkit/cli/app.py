"""The list of commands, and the hand-over to one of them."""

from itertools import pairwise
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

from evalkit.cli.options import with_options
from evalkit.cli.output import say
from evalkit.core import bundled
from evalkit.core.errors import EvalkitError

COMMANDS = {
    "init": "starting:init",
    "demo": "starting:demo",
    "run": "running:run",
    "merge": "running:merge",
    "regrade": "running:regrade",
    "gate": "judging:gate",
    "check": "judging:check",
    "blame": "analysing:blame",
    "baseline": "judging:baseline",
    "accept": "judging:accept",
    "report": "reports:report",
    "show": "reports:show",
    "render": "reports:render",
    "compare": "analysing:compare",
    "history": "analysing:history",
    "plan": "analysing:plan",
    "import": "running:import_",
    "stats": "analysing:stats",
    "calibrate": "analysing:calibrate",
    "ci": "ci:ci",
}


def dispatch(args: list[str]) -> int:
    """Parse the arguments and run the command. Typer's own `main` would exit 1 or 2 for a usage error."""
    command = typer.main.get_command(_app(args[:1] if args and args[0] in COMMANDS else list(COMMANDS)))
    if args and args[0] in COMMANDS:
        _refuse_a_second_value(args, command.commands[args[0]].params)  # type: ignore[attr-defined]
    try:
        with command.make_context("evalkit", args or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        name = f" {args[0]}" if args[0] in COMMANDS else ""
        problem = error.format_message()
        ending = "" if problem.endswith((".", "?", "?)")) else "."
        raise EvalkitError(f"{problem}{ending} See `evalkit{name} --help`.") from None
    return 0


def _refuse_a_second_value(args: list[str], parameters: list[Any]) -> None:
    """Some commands take several suites or models. The others must not drop all but the last unseen."""
    words = [part for arg in args for part in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    single = {flag for parameter in parameters if not parameter.multiple for flag in parameter.opts}
    for flag in single & {"--config", "--model"}:
        if len({value for word, value in pairwise(words) if word == flag}) > 1:
            raise EvalkitError(f"`evalkit {args[0]}` takes one {flag}. Run it once for each.")


def _app(names: list[str]) -> typer.Typer:
    """An app with just these commands, since each one adds to the start-up time."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_evalkit)
    for name in names:
        command = resolve_name(f"evalkit.cli.{COMMANDS[name]}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(with_options(command))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        say(f"evalkit {bundled.version()}")
        raise typer.Exit


def _evalkit(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Tell whether an LLM agent really got worse. Start with `evalkit demo`, or `evalkit init`.

    Exit codes: 0 pass, 1 fail, 2 inconclusive, 3 could not do the job, 130 interrupted.
    """
