"""Saves many runs in one folder, as `MODEL/NAME.jsonl`: all of them, or none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.errors import FileError
from evalkit.records import Run
from evalkit.store import lines
from evalkit.store.run_file import is_run_file, run_path, write_run


def save_runs(runs: Sequence[Run], folder: Path) -> list[Run]:
    """The runs with their paths. One that is there already is left as it is, and nothing is overwritten."""
    taken: set[str] = set()
    try:
        placed = [(run, _place(run, folder, taken)) for run in runs]
        if new := [(run, path) for run, path in placed if not path.exists()]:
            _write_together(new, folder)
    except OSError as error:
        raise FileError(folder, f"cannot be written ({error.strerror}). Choose another folder.") from None
    return [replace(run, path=path) for run, path in placed]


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
    try:
        write_run(run, path)
    except FileError:
        problem = "holds a run of the same model, name and time, but with other results."
        cure = "Delete it to import that run anew, or give this one its own --time or --out."
        raise FileError(path, f"{problem} {cure}") from None
    return True


def _write_together(placed: list[tuple[Run, Path]], folder: Path) -> None:
    """Write each file aside and then move them all in, so that a full disk or Ctrl-C leaves none."""
    wanted = {parent for _, path in placed for parent in path.parents}
    new_folders = sorted(parent for parent in wanted if not parent.exists())
    moved = []
    try:
        for parent in new_folders:
            parent.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".importing-") as aside:
            for number, (run, _) in enumerate(placed):
                write_run(run, Path(aside, str(number)))
            for number, (_, path) in enumerate(placed):
                moved.append(Path(aside, str(number)).rename(path))
    except BaseException:
        for path in moved:
            path.unlink()
        for parent in reversed(new_folders):
            with suppress(OSError):
                parent.rmdir()
        raise
