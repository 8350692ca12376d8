"""Everything that can be settled, and refused, before a request is paid for."""

import logging
import re
import secrets
import subprocess
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from evalkit.core.cases import Case, digest
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.reading import suggest
from evalkit.core.runs import Run, Setup
from evalkit.results.run_file import read_run, run_path
from evalkit.runner.connecting import check_provider
from evalkit.runner.options import RunOptions
from evalkit.runner.providers.base import floats
from evalkit.suite.loading import load_suite

log = logging.getLogger(__name__)

_SETUP_PARTS = {
    "provider": "provider",
    "target": "target",
    "system": "system prompt",
    "tools": "tools",
    "temperature": "temperature",
    "params": "params",
}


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
    if floats(run.model):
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


def unique_name(time: datetime) -> str:
    return f"{time:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def was_chosen(name: str) -> bool:
    """Whether `--seed` gave this name."""
    return not re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]{6}", name)


def default_path(run: Run, config: Config) -> Path:
    """Shards may share a name, so each says which it is."""
    path = run_path(config.folder / "runs", run)
    return path.with_suffix(f".{run.shard[0]}-of-{run.shard[1]}.jsonl") if run.shard else path


def find_saved(fresh: Run, config: Config, options: RunOptions) -> Run:
    """The run that `--out` or `--seed` names; else the newest unfinished one, or newest with errors."""
    if options.out or options.seed is not None:
        path = Path(options.out or default_path(fresh, config))
        if not path.exists():
            raise FileError(path, "no such run to resume. Check the name, or drop --resume to start it.")
        saved = read_run(path)
        if options.seed is not None and saved.name != fresh.name:
            raise FileError(path, f"holds the run '{one_line(saved.name, 80)}'. Drop --seed to resume it.")
        return saved
    folder = default_path(fresh, config).parent
    with_errors = None
    for path in sorted(folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
        if found := _candidate(path, fresh):
            if not found.finished:
                return found
            with_errors = with_errors or (found if found.errors else None)
    if with_errors is None:
        raise EvalkitError(
            f"No run in {folder} is unfinished or has errors. Name one with --out, or drop --resume."
        )
    return with_errors


def _candidate(path: Path, fresh: Run) -> Run | None:
    try:
        saved = read_run(path)
    except FileError:
        return None
    wanted = fresh.shard in (None, saved.shard) and fresh.filter in (None, saved.filter)
    return saved if saved.setup and wanted else None


def check_resumable(saved: Run, fresh: Run) -> None:
    path = saved.path or saved.name
    if saved.setup is None:
        raise FileError(path, "was imported, so evalkit cannot add trials to it. Drop --resume.")
    changed = differences(saved, fresh)
    if saved.shard != fresh.shard:
        changed.append("shard")
    elif edited := _changed_cases(saved, fresh):
        changed.append(f"cases ({listing(edited, most=4)})")
    if changed:
        raise FileError(
            path,
            f"cannot be resumed, since these have changed: {', '.join(changed)}. "
            "Change them back, or start a new run without --resume.",
        )
    if commits_differ(saved, fresh):
        log.warning("%s began at another commit. Start a new run if the agent's code has changed.", path)
    if not saved.adaptive and saved.planned != fresh.planned:
        log.info(
            "%s keeps the %d trials a case that it began with.", path, max(saved.planned.values(), default=0)
        )


def _changed_cases(saved: Run, fresh: Run) -> list[str]:
    """Compared as JSON, since Python holds `true` equal to 1 and a grader does not."""
    before, now = (
        {case.id: digest(asdict(replace(case, suite=()))) for case in run.cases} for run in (saved, fresh)
    )
    return [case for case in before | now if before.get(case) != now.get(case)]


def differences(one: Run, other: Run) -> list[str]:
    """What differs in how the agent was asked, by name. The cases are left to the caller."""
    found = []
    for label, a, b in (
        ("model", one.model, other.model),
        ("suite name", one.suite_name, other.suite_name),
        ("filter", one.filter, other.filter),
    ):
        if a != b:
            found.append(f"{label} ({listing([a or 'none', b or 'none'])})")
    for part, label in _SETUP_PARTS.items():
        if getattr(one.setup, part, None) != getattr(other.setup, part, None):
            found.append(label)
    return found


def commits_differ(one: Run, other: Run) -> bool:
    commits = {run.setup and run.setup.commit for run in (one, other)}
    return len(commits - {None}) > 1
