"""The GitHub workflow, fitted to a project."""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evalkit.core.config import DEFAULT_FILE, Config, Judge
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.secrets import is_variable_name
from evalkit.project.options import WorkflowOptions
from evalkit.project.source import install_source
from evalkit.project.toolchains import Toolchain
from evalkit.results.repository import Repository
from evalkit.results.run_file import safe_name
from evalkit.runner.providers.access import header_variables, key_variable
from evalkit.suite.loading import load_suite

SMOKE = "smoke"


@dataclass(frozen=True, kw_only=True)
class Workflow:
    path: Path
    text: str
    secrets: tuple[str, ...]
    notes: tuple[str, ...]


def workflow_for(file: Path, config: Config, options: WorkflowOptions, *, has_cases: bool) -> Workflow:
    """The workflow for the config `file`, which need not be written yet."""
    if not config.model:
        raise FileError(
            file,
            "names no `model`, so a workflow has nothing to run. Set one. If another tool runs your evals, "
            "add `evalkit gate RESULTS` to that tool's job instead, as evalkit's docs/ci.md shows.",
        )
    has_smoke = has_cases and any(case.matches(SMOKE) for case in load_suite(config).cases)
    found = Repository.around(file)
    repository = found or Repository(file.parent.resolve())
    repository.relative(config.history)
    place = repository.relative(file)
    name = "evalkit" if place == DEFAULT_FILE else f"evalkit-{_label(place)}"
    source, notes = install_source(options.source, repository.root)
    secrets = _secrets(config, options.secrets or ())
    tools = _tools(config, Toolchain(file.parent.resolve(), repository.root))
    large = ("ls-files", "--cached", "--others", "--exclude-standard", ":(attr:filter=lfs)")
    values = {
        "name": name,
        "folder": place.parent,
        "config": "" if place.name == DEFAULT_FILE.name else f" --config {shlex.quote(place.name)}",
        "config_file": place,
        "filter": f" --filter {SMOKE}" if has_smoke else "",
        "source": source,
        "secrets": secrets,
        "lfs": bool(found and found.git(*large, GIT_LITERAL_PATHSPECS="0")),
        "submodules": (repository.root / ".gitmodules").is_file(),
    }
    # GitHub would run the one, and the other ends a line of YAML.
    if re.search(r"\$\{\{|\\[nr]", repr(values)):
        raise EvalkitError(
            "a path or the source holds '${{' or a line break, which a workflow cannot. Rename it."
        )
    text = filled("workflow.yml", **values, **tools, method=options.method, blame=options.blame)
    if found is None:
        notes.append(
            "This folder is in no git repository yet. The workflow expects it to become the root of one."
        )
    if not has_smoke:
        notes.append(f'Pull requests run every case, since none has "suite": "{SMOKE}".')
    if tools["packages"] is None:
        notes.append("No list of packages was found. Add what the agent imports to the Install steps.")
    if config.has_own_agent and not secrets:
        notes.append("The workflow gives the agent no secret. If it needs a key, use --secret NAME.")
    path = Path(os.path.relpath(repository.root / ".github" / "workflows" / f"{name}.yml"))
    return Workflow(path=path, text=text, secrets=secrets, notes=tuple(notes))


def _label(config_file: Path) -> str:
    """Tells apart the workflows of several projects in one repository."""
    telling = config_file.parent if config_file.name == DEFAULT_FILE.name else config_file.with_suffix("")
    return safe_name("-".join(telling.parts))


def _secrets(config: Config, given: Sequence[str]) -> tuple[str, ...]:
    models: list[Config | Judge] = [config, *filter(None, [config.judge])]
    needed = [
        name for one in models for name in (key_variable(one.provider or "", one), *header_variables(one))
    ]
    names = tuple(dict.fromkeys(filter(None, [*needed, *given])))
    # Strict, since a key pasted in place of its name would be committed.
    if not all(map(is_variable_name, names)):
        raise EvalkitError(
            "`api_key_env` and --secret take a variable's name, such as OPENAI_API_KEY, never the key."
        )
    return names


def _tools(config: Config, toolchain: Toolchain) -> dict[str, object]:
    """What the workflow sets up. It installs Python's packages, and leaves all others to `setup`."""
    in_python = config.provider == "python" or (config.has_own_agent and not config.setup)
    builds = config.provider in ("command", "http") or config.setup
    node = {
        "manager": toolchain.node_install.split()[0],
        "version_file": toolchain.nearest(".nvmrc", ".node-version"),
    }
    return {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "packages": in_python and toolchain.python_folder,
        "node": builds and toolchain.nearest("package.json") and node,
        "go": builds and toolchain.nearest("go.mod"),
    }


def filled(template: str, /, **values: object) -> str:
    """One of the files in `templates/`, with these values."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        variable_start_string="[[",  # GitHub has the usual braces
        variable_end_string="]]",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    # JSON's strings and lists are also YAML's and TOML's.
    environment.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False, default=Path.as_posix)
    environment.filters["shell"] = lambda value: shlex.quote(Path(value).as_posix())
    return environment.get_template(f"{template}.jinja").render(values)
