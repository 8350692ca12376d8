"""Default names and places for runs."""

import re
import secrets
from datetime import datetime
from pathlib import Path

from evalkit.config import Config
from evalkit.records import Run
from evalkit.store.run_file import run_path


def unique_name(time: datetime) -> str:
    return f"{time:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def was_chosen(name: str) -> bool:
    """Whether `--seed` gave this name."""
    return not re.fullmatch(r"\d{8}-\d{6}-[0-9a-f]{6}", name)


def default_path(run: Run, config: Config) -> Path:
    """Shards may share a name, so each says which it is."""
    path = run_path(config.folder / "runs", run)
    return path.with_suffix(f".{run.shard[0]}-of-{run.shard[1]}.jsonl") if run.shard else path
