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
from evalkit.results.run_file import run_path, safe_name
from evalkit.runner.building import run_setup
from evalkit.runner.changes import tree_state
from evalkit.runner.connecting import (
    AGENTS,
    check_provider,
    kind_of,
    running_user_code,
    warn_if_model_is_a_label,
)
from evalkit.runner.options import RunOptions
from evalkit.runner.resuming import find_saved, resumed
from evalkit.runner.wordings import check_wordings
from evalkit.suite.loading import Suite, load_suite
from evalkit.suite.yardstick import declared_scores, graded_by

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
        saved = find_saved(run, options)
        if saved.filter and not run.filter:  # these need not be typed again
            options = replace(options, filter=saved.filters, case=saved.chosen)
        if saved.filter or saved.shard:
            run = plan_run(config, replace(options, shard=options.shard or saved.shard))
        run = resumed(saved, run, config, dry=dry)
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
            return find_saved(plan_run(config, options), options).name
    return find_saved(plan_run(configs[-1], options), options).name


def agent_of(config: Config, suite: Suite) -> tuple[str, Setup, Price | None]:
    """The model, how it is asked, and its price. The suite gives the prompt and the tools."""
    model, provider = _model_and_provider(config)
    setup = Setup(
        provider=provider,
        target=kind_of(provider).target_of(config),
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
        filters=filters,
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
