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

from evalkit.core import limits
from evalkit.core.config import DEFAULT_FILE, Config, Judge
from evalkit.core.errors import EvalkitError
from evalkit.core.history import Method
from evalkit.core.reading import read_text
from evalkit.core.secrets import is_variable_name
from evalkit.project.source import install_source
from evalkit.results.repository import Repository
from evalkit.results.run_file import safe_name
from evalkit.runner.providers.access import header_variables, key_variable

SMOKE = "smoke"


@dataclass(frozen=True, kw_only=True)
class Workflow:
    path: Path
    text: str
    secrets: tuple[str, ...]
    notes: tuple[str, ...]


def workflow_for(
    file: Path, config: Config, *, has_smoke: bool, method: Method, source: str | None, secrets: Sequence[str]
) -> Workflow:
    """The workflow for the config `file`, which need not be written yet."""
    found = Repository.around(file)
    repository = found or Repository(file.parent.resolve())
    repository.relative(config.history)
    place = repository.relative(file)
    name = "evalkit" if place == DEFAULT_FILE else f"evalkit-{_label(place)}"
    source, notes = install_source(source, repository.root)
    secrets = _secrets(config, secrets)
    requirements = _requirements(file.parent.resolve(), repository) if config.provider == "python" else None

    text = _render(
        name=name,
        folder=place.parent,
        config="" if place.name == DEFAULT_FILE.name else f" --config {shlex.quote(place.name)}",
        config_file=place,
        filter=f" --filter {SMOKE}" if has_smoke else "",
        method=method,
        source=source,
        secrets=secrets,
        requirements=requirements,
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
    )
    if found is None:
        notes.append(
            "This folder is in no git repository yet. The workflow expects it to become the root of one."
        )
    if not has_smoke:
        notes.append(f'Pull requests run every case, since none has "suite": "{SMOKE}".')
    if config.provider == "python" and not requirements:
        notes.append(
            "No requirements.txt or package was found. Add what the agent imports to the Install steps."
        )
    if config.provider == "python" and not secrets:
        notes.append("The workflow gives the agent no secret. If it needs a key, use --secret NAME.")
    path = Path(os.path.relpath(repository.root / ".github" / "workflows" / f"{name}.yml"))
    return Workflow(path=path, text=text, secrets=secrets, notes=tuple(notes))


def _label(config_file: Path) -> str:
    """Tells apart the workflows of several projects in one repository."""
    parts = (
        config_file.parent.parts
        if config_file.name == DEFAULT_FILE.name
        else config_file.with_suffix("").parts
    )
    return safe_name("-".join(parts))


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


def _requirements(folder: Path, repository: Repository) -> dict[str, str] | None:
    """pip's arguments for the agent's own packages: the nearest list or package, from `folder` up."""
    for relative in (repository.relative(folder), *repository.relative(folder).parents):
        here = repository.root / relative
        if (here / "requirements.txt").is_file():
            return {"folder": relative.as_posix(), "arguments": "-r requirements.txt"}
        if (here / "setup.py").is_file() or _is_package(here / "pyproject.toml"):
            return {"folder": relative.as_posix(), "arguments": "."}
    return None


def _is_package(pyproject: Path) -> bool:
    """Many a `pyproject.toml` only holds tools' settings."""
    text = read_text(pyproject, limits.CONFIG_BYTES) if pyproject.is_file() else ""
    return re.search(r"^\[(project|build-system)\]", text, re.MULTILINE) is not None


def _render(**values: object) -> str:
    if re.search(
        r"\$\{\{|\\[nr]", repr(values)
    ):  # GitHub would run the one, and the other ends a line of YAML
        raise EvalkitError(
            "a path or the source holds '${{' or a line break, which a workflow cannot. Rename it."
        )
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        variable_start_string="[[",  # GitHub has the usual braces
        variable_end_string="]]",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    environment.filters["yaml"] = lambda value: json.dumps(_text(value), ensure_ascii=False)
    environment.filters["shell"] = lambda value: shlex.quote(_text(value))
    return environment.get_template("workflow.yml.jinja").render(values)


def _text(value: str | Path) -> str:
    return value.as_posix() if isinstance(value, Path) else value
