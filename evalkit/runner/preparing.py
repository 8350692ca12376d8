"""Everything that can be settled, and refused, before a request is paid for."""

import logging
import subprocess
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from evalkit.config import Config
from evalkit.errors import EvalkitError, FileError
from evalkit.plaintext import count, one_line
from evalkit.providers import aliases
from evalkit.reading import suggest
from evalkit.records import Case, Run, Setup
from evalkit.records.cases import digest
from evalkit.runner.connecting import check_provider
from evalkit.runner.naming import default_path, unique_name
from evalkit.runner.options import RunOptions
from evalkit.runner.resuming import check_resumable, find_saved
from evalkit.suite import load_suite

log = logging.getLogger(__name__)


def prepare_run(config: Config, options: RunOptions, *, dry: bool = False) -> Run:
    """The run's header, or with `options.resume` the saved run. Nothing is written or sent.

    Args:
        dry: No request will follow, so no key is needed.
    """
    run = _plan(config, options)
    if options.resume:
        saved = find_saved(run, config, options)
        if saved.filter or saved.shard:  # these need not be typed again
            scope = {"filter": options.filter or saved.filter, "shard": options.shard or saved.shard}
            run = _plan(config, replace(options, **scope))  # type: ignore[arg-type]
        check_resumable(saved, run)
        run = saved
    elif run.path and run.path.exists():
        cure = "Name a file." if run.path.is_dir() else "Add --resume to finish it, or choose another name."
        raise FileError(run.path, f"already exists, and is never overwritten. {cure}")
    check_provider(run, config, options, dry=dry)
    if aliases.floats(run.model):
        log.warning(
            "'%s' is an alias that its vendor moves to newer snapshots. Pin `model` to a dated one, "
            "or a new snapshot may look like a regression of yours.",
            one_line(run.model, 80),
        )
    return run


def _plan(config: Config, options: RunOptions) -> Run:
    model, provider = _model_and_provider(config)
    suite = load_suite(config)
    selected = _filtered(suite.cases, options.filter)
    cases = _dealt(selected, options.part)
    now = datetime.now(UTC)
    run = Run(
        name=unique_name(now) if options.seed is None else str(options.seed),
        model=model,
        time=now,
        suite_name=config.name,
        filter=options.filter,
        shard=options.part,
        suite_digest=digest([asdict(case) for case in selected]) if options.part else None,
        price=config.prices.get(model),
        setup=Setup(
            provider=provider,
            target=config.target if provider == "python" else None,
            system=suite.system,
            tools=tuple(suite.tools),
            temperature=config.temperature,
            params=config.params,
            commit=_commit(config.folder),
        ),
        planned={case.id: config.trials for case in cases},
        cases=cases,
    )
    return replace(run, path=Path(options.out) if options.out else default_path(run, config))


def _model_and_provider(config: Config) -> tuple[str, str]:
    if not config.model:
        if config.file is None:
            raise EvalkitError(
                "There is no evalkit.toml here. Run `evalkit init`, or name one with --config."
            )
        raise FileError(config.file, "sets no `model`. Add the pinned snapshot's name, or pass --model.")
    provider = config.provider or ("stub" if config.model.startswith("stub-") else None)
    if provider is None:
        raise EvalkitError(
            f"The config sets no `provider` for the model '{one_line(config.model, 80)}'. "
            "Set it to openai-chat, openai-responses, anthropic or python."
        )
    return config.model, provider


def _filtered(cases: tuple[Case, ...], name: str | None) -> tuple[Case, ...]:
    if name is None:
        return cases
    if selected := tuple(case for case in cases if name and case.matches(name)):
        return selected
    known = {label for case in cases for label in (case.kind, *case.suite) if label}
    cure = suggest(name, known) if known else "No case has a `suite` or a `kind`, so leave the flag out."
    raise EvalkitError(f"--filter '{one_line(name, 80)}' matches no case. {cure}")


def _dealt(cases: tuple[Case, ...], shard: tuple[int, int] | None) -> tuple[Case, ...]:
    """Cases are dealt out like cards, so that each shard gets some of every kind."""
    number, total = shard or (1, 1)
    if total > len(cases):
        raise EvalkitError(f"{total:,} shards are too many for {count(len(cases), 'case')}. Use fewer.")
    return cases[number - 1 :: total]


def _commit(folder: Path) -> str | None:
    try:
        git = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, timeout=5
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return git.stdout.strip()[:12] if git.returncode == 0 else None
