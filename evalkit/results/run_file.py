"""The run file: a header line, a line for each trial as it finishes, and an end line.

A later line for the same case and index replaces the earlier one, so resuming only ever appends.
"""

import codecs
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, starmap, zip_longest
from operator import eq
from pathlib import Path
from typing import Any, BinaryIO, Self

from evalkit.core import limits
from evalkit.core.cases import digest
from evalkit.core.errors import FileError
from evalkit.core.reading import open_bytes
from evalkit.core.runs import Run
from evalkit.core.trials import Trial
from evalkit.results import lines

FORMAT = 3
"""Version 2 added scores, conversations and the base. Version 3 added wordings and what the base lacked."""
_END = b'{"evalkit":"end"}\n'


def safe_name(name: str) -> str:
    """A file name for a model or run on any system. A changed name gains a hash, so two never collide."""
    safe = re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip(".-")[:100]
    return name if name and safe == name else f"{safe or 'unnamed'}-{digest(name)[:6]}"


def run_path(folder: Path, run: Run) -> Path:
    return folder / safe_name(run.model) / f"{safe_name(run.name)}.jsonl"


def is_run_file(path: Path) -> bool:
    """Whether evalkit wrote this file, as against another tool."""
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        start = (file.read(4096) + file.readline()).removeprefix(codecs.BOM_UTF8)
    return (
        re.match(rb'\s*\{[^\n]*"evalkit"\s*:\s*"(run|night|restart|exclusion|acceptance)"', start) is not None
    )


@lines.collector_paused()
def read_run(path: Path) -> Run:
    objects = lines.read_objects(path)
    number, header = next(objects, (1, {}))
    if header.get("evalkit") != "run":
        raise FileError(path, "is not a run file. Name one that `evalkit run` or `import` wrote.", number)
    lines.check_format(header, FORMAT, path, number)
    run = lines.decode(Run, _migrated(header), path, number)
    order = {case.id: row for row, case in enumerate(run.cases)}
    if len(order) < len(run.cases):
        raise FileError(path, "lists a case twice. Run or import it again.", number)
    trials, of_base = dict[tuple[int, int], Trial](), dict[tuple[int, int], Trial]()
    finished = False
    for number, value in objects:
        if value.get("evalkit") == "run":
            raise FileError(path, "starts a second run. Keep each in its own file, and use `merge`.", number)
        finished = value.get("evalkit") == "end"
        if not finished:
            trial = lines.decode(Trial, value, path, number)
            if trial.case not in order:
                raise FileError(path, "has a trial of a case that its first line lacks. Delete it.", number)
            if trial.on_base and not run.base:
                raise FileError(path, "has a trial of a base that its first line lacks. Delete it.", number)
            (of_base if trial.on_base else trials)[order[trial.case], trial.index] = trial
    base = run.base and replace(run.base, trials=_in_order(of_base))
    return replace(run, trials=_in_order(trials), base=base, finished=finished, path=path)


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, a lone filter stood only under `filter`. All else that is new has a default."""
    lone = header["format"] < 3 and header.get("filter") and not header.get("chosen")
    return {"filters": [header["filter"]]} | header if lone else header


def imported_with(path: Path) -> list[str]:
    """The flags that a run file's import was given."""
    flags = next(lines.read_objects(path))[1].get("imported_with")
    return list(map(str, flags)) if isinstance(flags, list) else []


def _in_order(trials: dict[tuple[int, int], Trial]) -> tuple[Trial, ...]:
    return tuple(trials[key] for key in sorted(trials))


def write_run(run: Run, path: Path) -> Run:
    """Save a whole run. Saving the same run again changes nothing; another file is never overwritten."""
    if path.exists() and is_run_file(path) and _is_saved(run, path):
        return replace(run, path=path)
    with RunWriter.create(run, path) as writer:
        writer._write(map(lines.encode, _both_sides(run)))
        if run.finished:
            writer.finish()
    return replace(run, path=path)


def rewrite(run: Run, path: Path) -> None:
    """Replace a run's file at one stroke, in the newest format and with one line for each trial."""
    with lines.replacing(path.resolve()) as aside:
        write_run(run, aside)


def _both_sides(run: Run) -> Iterable[Trial]:
    return chain(run.trials, run.base.trials if run.base else ())


def _header(run: Run) -> bytes:
    tag: dict[str, object] = {"evalkit": "run", "format": FORMAT}
    if run.read_with:
        tag["imported_with"] = run.read_with
    base = run.base and replace(run.base, trials=())
    return lines.encode(replace(run, base=base), tag=tag, omit={"trials", "finished", "path", "read_with"})


def _is_saved(run: Run, path: Path) -> bool:
    """The same bytes settle a repeated import, without a second copy of the run in memory."""
    wanted = chain([_header(run)], map(lines.encode, _both_sides(run)), [_END] * run.finished)
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        if all(starmap(eq, zip_longest(file, wanted))):
            return True
    saved, own = (
        (replace(one, trials=(), base=one.base and replace(one.base, trials=())), _by_draw(one))
        for one in (read_run(path), run)
    )
    return saved == own


def _by_draw(run: Run) -> dict[tuple[str, int, bool], Trial]:
    return {(trial.case, trial.index, trial.on_base): trial for trial in _both_sides(run)}


class RunWriter:
    """Appends trials as they finish. Until `finish`, the file opens as an incomplete run.

    It holds the file against other writers, or two commands that resume one run would each buy every trial.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.has_drafts = False
        """Whether it holds lines that later ones were meant to replace."""

    @classmethod
    def create(cls, run: Run, path: Path) -> Self:
        """Start a new file with the run's header."""
        header = _header(run)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _keep_out_of_git(path)
            writer = cls(path.open("xb"))
        except OSError as error:
            if path.is_file():
                raise FileError(path, "already exists. Choose another name, or delete it first.") from None
            raise FileError(path, f"cannot be written ({error.strerror}). Choose another path.") from None
        lines.claim(writer._file)
        writer._write([header])
        return writer

    @classmethod
    def reopen(cls, path: Path) -> Self:
        return cls(lines.open_to_append(path, alone=True))

    @classmethod
    def resume(cls, run: Run, path: Path) -> Self:
        """Go on with a saved run, which may have lost stale grades or gained cases since it was read."""
        with ExitStack() as held:
            held.enter_context(writer := cls.reopen(path))
            with path.open("rb") as file:
                header, saved = file.readline(), read_run(path)
            if [trial.reply for trial in _both_sides(saved)] != [trial.reply for trial in _both_sides(run)]:
                raise FileError(path, "was added to by another command meanwhile. Repeat this one.")
            if header == _header(run):
                held.pop_all()  # a process that is just starting would keep the lock from being taken again
                return writer
        rewrite(run, path)
        return cls.reopen(path)

    def add(self, trial: Trial) -> None:
        self._write([lines.encode(trial)])

    def finish(self) -> None:
        if not self._file.closed:
            self._write([_END])

    def _write(self, encoded: Iterable[bytes]) -> None:
        self._file.writelines(encoded)
        self._file.flush()  # a killed process keeps what the system has been handed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def _keep_out_of_git(path: Path) -> None:
    """Runs hold users' words and the agent's replies, so the folder `runs` ignores itself."""
    for folder in path.absolute().parents[:2]:
        if folder.name == "runs" and not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n")


def save_runs(runs: Sequence[Run], folder: Path) -> list[Run]:
    """The runs with their paths. One that is there already is left as it is, and nothing is overwritten."""
    taken: set[str] = set()
    try:
        placed = [(run, _place(run, folder, taken)) for run in runs]
        with ExitStack() as together:  # none is moved in until all are written
            for run, path in placed:
                if not path.exists():
                    write_run(run, together.enter_context(lines.replacing(path)))
                    _keep_out_of_git(path)
    except OSError as error:
        raise FileError(folder, f"cannot be written ({error.strerror}). Choose another folder.") from None
    return [replace(run, path=path, read_with=()) for run, path in placed]


def _place(run: Run, folder: Path, taken: set[str]) -> Path:
    """The file that holds this run, or a free one. Where another night has its name, its time joins it."""
    plain = run_path(folder, run)
    stamps = (f"{run.time:%Y%m%dT%H%M%S}", f"{run.time:%Y%m%dT%H%M%S.%f}")
    choices = [plain, *(plain.with_stem(f"{plain.stem}-{stamp}") for stamp in stamps)]
    for path in choices:
        if _holds(path, run):
            return path
    for path in choices:
        # Names that differ only in case are one file on macOS and Windows.
        if not path.exists() and str(path).lower() not in taken:
            taken.add(str(path).lower())
            return path
    raise FileError(choices[-1], "already exists. Choose another folder, or delete it first.")


def _holds(path: Path, run: Run) -> bool:
    if not path.is_file() or not is_run_file(path):
        return False
    number, header = next(lines.read_objects(path))
    saved = lines.decode(Run, {**header, "cases": []}, path, number)
    if (saved.model, saved.name, saved.time) != (run.model, run.name, run.time):
        return False
    if not _is_saved(run, path):
        problem = "holds a run of the same model, name and time, but with other results."
        cure = "Delete it to import that run anew, or give this one its own --time or --out."
        raise FileError(path, f"{problem} {cure}")
    return True
