"""Everything that can be settled, and refused, before a request is paid for."""

import logging
import re
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalkit.core.cases import Case, digest
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.reading import suggest
from evalkit.core.runs import Price, Run, Setup
from evalkit.core.secrets import Scrubber, without_keys
from evalkit.core.user_code import forget_edited
from evalkit.results.loading import load_run
from evalkit.results.outputs import check_outputs
from evalkit.results.run_file import read_run, run_path, safe_name
from evalkit.runner.building import run_setup
from evalkit.runner.changes import changed_since, code_files, tree_state
from evalkit.runner.connecting import (
    AGENTS,
    agent_for,
    check_provider,
    running_user_code,
    target_of,
    warn_if_model_is_a_label,
)
from evalkit.runner.grading import with_mended_graders
from evalkit.runner.options import RunOptions
from evalkit.runner.wordings import check_wordings
from evalkit.suite.loading import Suite, load_suite
from evalkit.suite.yardstick import declared_scores, graded_by, grader_specs

log = logging.getLogger(__name__)

# A name without a date need not float: Claude from 4.6 on and GPT from 5.6 on have no dated form.
_FLOATING = re.compile(
    r".*[-:]latest"
    r"|gpt-(3\.5-turbo|4|4-turbo|4o|4\.1|5|5\.[1-5])(-(mini|nano|pro))?"
    r"|o[134](-(mini|preview|pro))?"
    r"|claude-(opus|sonnet|haiku)-4-[015]"
    r"|deepseek-(chat|reasoner)|auto"
)
_NAMED_CASES = 3
_SETUP_PARTS = {
    "provider": "provider",
    "target": "target",
    "system": "system prompt",
    "template": "template",
    "tools": "tools",
    "max_steps": "max_steps",
    "temperature": "temperature",
    "params": "params",
}


def prepare_run(config: Config, options: RunOptions, *, dry: bool = False, built: bool = False) -> Run:
    """Run `setup`, and give the run's header, or with `options.resume` the saved run. Nothing is sent.

    Args:
        dry: No request will follow, so no key is needed and nothing is built.
        built: This command has run `setup` already.
    """
    if not (dry or built):
        run_setup(config)
    forget_edited(config.folders)
    run = plan_run(config, options)
    if options.resume:
        saved = find_saved(run, config, options)
        if saved.filter and not run.filter:  # these need not be typed again
            filters = saved.filters if saved.filters or saved.chosen else saved.filter
            options = replace(options, filter=filters, case=saved.chosen)
        if saved.filter or saved.shard:
            run = plan_run(config, replace(options, shard=options.shard or saved.shard))
        whole = _with_missing_shards(saved, run)
        mended = with_mended_graders(whole, run)
        check_resumable(mended, run, _edited_code(saved, config, mended=mended is not whole))
        if mended is not whole and not dry:
            log.info("A grader has been edited since %s began, so its replies are graded again.", saved.path)
        run = mended
    elif run.path and run.path.exists():
        cure = "Name a file." if run.path.is_dir() else "Add --resume to finish it, or choose another name."
        raise FileError(run.path, f"already exists, and is never overwritten. {cure}")
    else:
        check_outputs([run.path], configs=[config])
    check_provider(run, config, options, dry=dry)
    if floats(run.model):
        log.warning(
            "'%s' is an alias that its vendor moves to newer snapshots. Pin `model` to a dated one, "
            "or a new snapshot may look like a regression of yours.",
            one_line(run.model, 80),
        )
    return run


def _with_missing_shards(saved: Run, fresh: Run) -> Run:
    """A merge that lacked a shard has left out its cases, and a resume draws them."""
    left_out = set(saved.left_out)
    missing = tuple(case for case in fresh.cases if case.id in left_out)
    if saved.finished or saved.shard or saved.adaptive or not missing:
        return saved
    trials = dict.fromkeys((case.id for case in missing), max(saved.planned.values(), default=1))
    return replace(
        saved, cases=saved.cases + missing, planned=saved.planned | trials, left_out=fresh.left_out
    )


def prepare_runs(configs: Sequence[Config], options: RunOptions, *, dry: bool = False) -> list[Run]:
    """A run for each model, all of one name and time. `options.out` is a folder, with a file for each."""
    models = [config.model or "" for config in configs]
    if len({model.casefold() for model in models}) < len(models):
        raise EvalkitError(f"--model names a model twice ({listing(models)}). Name each once.")
    folder = Path(options.out) if options.out else None
    if folder and (folder.is_file() or folder.suffix == ".jsonl"):
        raise FileError(folder, "is a file's name. With several models, give --out a folder.")
    if options.seed is None and not folder and options.resume:
        options = replace(options, seed=_name_to_resume(configs, options))
    runs: list[Run] = []
    for config, model in zip(configs, models, strict=True):
        out = folder and with_shard(folder / f"{safe_name(model)}.jsonl", options.part)
        seed = runs[0].name if runs and not options.resume else options.seed
        run = prepare_run(config, replace(options, out=out, seed=seed), dry=dry, built=bool(runs))
        runs.append(replace(run, time=runs[0].time) if runs and not options.resume else run)
    warn_if_model_is_a_label(runs[0], configs[0], options)
    return runs


def _name_to_resume(configs: Sequence[Config], options: RunOptions) -> str:
    """One model's run may be complete while another's has errors."""
    for config in configs[:-1]:
        with suppress(EvalkitError):
            return find_saved(plan_run(config, options), config, options).name
    return find_saved(plan_run(configs[-1], options), configs[-1], options).name


def agent_of(config: Config, suite: Suite) -> tuple[str, Setup, Price | None]:
    """The model, how it is asked, and its price. The suite gives the prompt and the tools."""
    model, provider = _model_and_provider(config)
    setup = Setup(
        provider=provider,
        target=target_of(config),
        system=suite.system,
        template=suite.template,
        tools=tuple(suite.tools),
        max_steps=None if config.max_steps == Config.model_fields["max_steps"].default else config.max_steps,
        temperature=config.temperature,
        params=without_keys(config.params),
    )
    return model, setup, config.prices.get(model)


def plan_run(config: Config, options: RunOptions, *, imports: bool = True) -> Run:
    """A new run's header. Without `imports` none of the user's code is loaded, so it names no yardstick."""
    _model_and_provider(config)  # with no config at all, this is the message that helps
    suite = load_suite(config)
    check_wordings(config, suite.cases)
    model, setup, price = agent_of(config, suite)
    filters, chosen = _filters(suite.cases, options), _chosen(suite.cases, options)
    wanted = set(chosen)
    selected = tuple(case for case in suite.cases if case.id in wanted or any(map(case.matches, filters)))
    selected = selected or suite.cases
    cases = _dealt(selected, options.part)
    drawn, now = {case.id for case in cases}, datetime.now(UTC)
    with running_user_code(Scrubber()):
        # Of the whole suite, so that every part of it has the yardstick that the nights have.
        yardstick = graded_by(suite.cases, config) if imports else {}
    commit, edits = tree_state(config)
    run = Run(
        name=unique_name(now) if options.seed is None else str(options.seed),
        model=model,
        time=now,
        suite_name=config.name,
        filter=", ".join([*filters, *_in_brief(chosen)]) or None,
        filters=filters if chosen or len(filters) > 1 else (),
        chosen=chosen,
        shard=options.part,
        suite_digest=digest([asdict(case) for case in selected]) if options.part else None,
        wordings=config.wordings,
        price=price,
        setup=replace(setup, commit=commit, edits=edits),
        planned={case.id: config.trials for case in cases},
        left_out=tuple(case.id for case in suite.cases if case.id not in drawn),
        scores=declared_scores(selected, config),
        graded_by=yardstick,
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
            f"Set it to one of {', '.join(AGENTS)}."
        )
    return config.model, provider


def floats(model: str) -> bool:
    """Whether the name is known to float. A router's prefix, as in `openai/gpt-4o`, is passed over."""
    return _FLOATING.fullmatch(model.rpartition("/")[2]) is not None


def _filters(cases: tuple[Case, ...], options: RunOptions) -> tuple[str, ...]:
    """Spelt as the suite spells them, and sorted, so that one choice has one name."""
    known = {
        label.casefold(): label for case in reversed(cases) for label in (case.kind, *case.suite) if label
    }
    for name in (names := listed(options.filter)):
        if name.strip().casefold() not in known:
            cure = "No case has a `suite` or a `kind`, so leave the flag out."
            cure = suggest(name, known.values()) if known else cure
            raise EvalkitError(f"--filter '{one_line(name, 80)}' matches no case. {cure}")
    return tuple(sorted({known[name.strip().casefold()] for name in names}))


def _chosen(cases: tuple[Case, ...], options: RunOptions) -> tuple[str, ...]:
    ids, wanted = dict.fromkeys(case.id for case in cases), set(map(str, listed(options.case)))
    if unknown := sorted(wanted - ids.keys()):
        cure = one_line(suggest(unknown[0], ids), 300)
        raise EvalkitError(f"--case '{one_line(unknown[0], 80)}' is not in the suite. {cure}")
    earlier_trials = [trial for run in listed(options.failed) for trial in load_run(run).as_written.trials]
    failed = {trial.case for trial in earlier_trials if trial.outcome in ("fail", "error")}
    gone = sorted(failed - ids.keys())
    wanted |= failed.difference(gone)
    if listed(options.failed) and not (wanted or listed(options.filter)):
        found = f"only cases that the suite lacks ({listing(gone)})" if gone else "no case that failed"
        raise EvalkitError(f"--failed finds {found}, so there is nothing to draw. Leave the flag out.")
    if gone:
        log.warning("--failed passes over cases that the suite lacks: %s.", listing(gone))
    return tuple(name for name in ids if name in wanted)


def _in_brief(chosen: tuple[str, ...]) -> list[str]:
    if len(chosen) > _NAMED_CASES:
        return [f"{len(chosen):,} chosen cases"]
    return [f"case {name}" for name in chosen]


def listed(given: Any) -> list[Any]:
    """An option that may be repeated, given once, several times or not at all."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _dealt(cases: tuple[Case, ...], shard: tuple[int, int] | None) -> tuple[Case, ...]:
    """Cases are dealt out like cards, so that each shard gets some of every kind."""
    number, total = shard or (1, 1)
    if total > len(cases):
        raise EvalkitError(f"{total:,} shards are too many for {count(len(cases), 'case')}. Use fewer.")
    return cases[number - 1 :: total]


def unique_name(time: datetime) -> str:
    return f"{time:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def was_chosen(name: str) -> bool:
    """Whether `--seed` gave this name."""
    return not re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]{6}", name)


def default_path(run: Run, config: Config) -> Path:
    return with_shard(run_path(config.folder / "runs", run), run.shard)


def with_shard(path: Path, shard: tuple[int, int] | None) -> Path:
    """Shards may share a name, so each says which it is."""
    return path.with_suffix(f".{shard[0]}-of-{shard[1]}.jsonl") if shard else path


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


def _edited_code(saved: Run, config: Config, *, mended: bool) -> list[str]:
    """The config and what it names are compared part by part, and an edited grader grades all again."""
    if not (saved.setup and agent_for(saved, config, RunOptions()).runs_from_folder):
        return []
    graders = set(code_files(config, grader_specs(saved.cases)))
    return changed_since(
        saved, config, but=[*config.inputs, *graders.difference(code_files(config) * (not mended))]
    )


def check_resumable(saved: Run, fresh: Run, edited_code: Sequence[str]) -> None:
    path = saved.path or saved.name
    if saved.setup is None:
        raise FileError(path, "was imported, so evalkit cannot add trials to it. Drop --resume.")
    changed = differences(saved, fresh)
    if saved.shard != fresh.shard:
        changed.append("shard")
    elif edited := _changed_cases(saved, fresh):
        changed.append(f"cases ({listing(edited, most=4)})")
    if edited_code:
        changed.append(f"the agent's files ({listing(edited_code, most=4)})")
    if changed:
        raise FileError(
            path,
            f"cannot be resumed, since these have changed: {', '.join(changed)}. "
            "Change them back, or start a new run without --resume.",
        )
    if saved.setup.edits is None and commits_differ(saved, fresh):  # a file of format 1 or 2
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
    """What differs in how the agent was asked or graded, by name. The cases are left to the caller."""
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
    if one.filter == other.filter and one.chosen != other.chosen:
        found.append("chosen cases")
    # A run that an earlier release began says nothing of its yardstick.
    if one.graded_by and other.graded_by:
        parts = one.graded_by | other.graded_by
        found += [
            one_line(part, 80) for part in parts if one.graded_by.get(part) != other.graded_by.get(part)
        ]
    if any(other.scores.get(name, score).range != score.range for name, score in one.scores.items()):
        found.append("a score's range")
    return found


def commits_differ(one: Run, other: Run) -> bool:
    commits = {run.setup and run.setup.commit for run in (one, other)}
    return len(commits - {None}) > 1
