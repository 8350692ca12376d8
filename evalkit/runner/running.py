"""Drawing a run: `run`, its dry run, and the Dask executor."""

import logging
import shlex
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, overload

from evalkit.core.errors import EvalkitError
from evalkit.core.options import take
from evalkit.core.plaintext import count
from evalkit.core.runs import Run
from evalkit.core.secrets import Scrubber
from evalkit.results.loading import ConfigSource, settle
from evalkit.runner.connecting import Preview, preview
from evalkit.runner.drawing import RESUME, Drawing, Side
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import listed, prepare_run, prepare_runs

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10


@overload
def run(config: ConfigSource = None, *, model: list[str] | tuple[str, ...], **options: Any) -> list[Run]: ...
@overload
def run(config: ConfigSource = None, **options: Any) -> Run: ...
def run(config: ConfigSource = None, **options: Any) -> Run | list[Run]:
    """Put each case to the agent several times, saving every trial as it finishes.

    Args:
        config: Settings, or a config file's path. By default, `evalkit.toml`.

    Keyword Args:
        filter: Only the cases of this suite or kind.
        case: Only the case with this id.
        failed: Only the cases that failed or erred in this run. These three may be lists, and add up.
        seed: The run's name, which also seeds the stub. Unique by default.
        outage: The share of the stub's trials to turn into errors.
        out: The run file. By default, `runs/MODEL/NAME.jsonl` beside the config.
        resume: Draw only the unstarted and errored trials of a saved run: the one that `out` or `seed`
            names, else the model's newest unfinished one.
        shard: Draw part I of N of the cases, as `"2/3"` or `(2, 3)`.
        executor: Calls a `python` target, in place of this process's threads.
        progress: Show progress on standard error.
        **options: Any other keyword replaces a key of the config, such as `trials`. With a list as
            `model`, the models' trials are interleaved, and `out` is a folder.

    Returns:
        The `Run`, or a list with one for each model where `model` is a list.

    Raises:
        EvalkitError: The run could not start, or met a fault that no retry cures.
    """
    sides = _prepared(config, take(RunOptions, options), options)
    with Drawing(sides[0].run, sides[0].config, sides[0].options) as drawing:
        runs = drawing.complete(sides)
    if copies := sum(drawn.copies for drawn in runs):
        log.warning(
            "%s replayed another's reply from a cache, and copies count once. "
            "Turn off the cache in front of the model, so that each trial is drawn afresh.",
            count(copies, "trial"),
        )
    return runs if isinstance(options.get("model"), list | tuple) else runs[0]


def dry_run(config: ConfigSource, options: RunOptions, **settings: object) -> list[Preview]:
    """What `run` would send to each model. It needs no key, and sends and writes nothing."""
    return [preview(side.run, side.config) for side in _prepared(config, options, settings, dry=True)]


def _prepared(
    config: ConfigSource, options: RunOptions, settings: dict[str, object], *, dry: bool = False
) -> list[Side]:
    models = listed(settings.get("model")) or [None]
    configs = [settle(config, **settings | {"model": model}) for model in models]
    if len(configs) == 1:
        return [Side(prepare_run(configs[0], options, dry=dry), configs[0], options)]
    runs = prepare_runs(configs, options, dry=dry)
    place = ["--out", str(options.out)] if options.out else ["--seed", runs[0].name]
    options = replace(options, advice=f"{RESUME} {shlex.join(place)}")
    return [Side(run, settled, options) for run, settled in zip(runs, configs, strict=True)]


@contextmanager
def scheduler_executor(address: str | None) -> Iterator[Executor | None]:
    """An executor on the Dask scheduler at this address, for the length of the block. None gives None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise EvalkitError("--scheduler needs Dask. Install it: pip install distributed") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        problem = Scrubber(base_url=address).text(f"No Dask scheduler answers at {address} ({error}).")
        raise EvalkitError(f"{problem} Check the address, as in tcp://HOST:8786.") from None
    try:
        yield client.get_executor(pure=False)
    finally:
        client.close()
