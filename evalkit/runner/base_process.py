"""Runs the base's Python agent in a process of its own, which imports the base's code in place of ours."""

import json
import os
import pickle
import site
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import IO, Any, TypeVar, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.secrets import Scrubber
from evalkit.core.user_code import load_function
from evalkit.core.watchdog import WATCHDOG

T = TypeVar("T")

PACKAGES_VARIABLE = "EVALKIT_BASE_PACKAGES"
"""Names a folder of the base's own dependencies, as `pip install --target` makes."""

_EVALKIT = Path(__file__).resolve().parent.parent
_START = f"import sys; sys.path.append(sys.argv.pop()); from {__name__} import serve; serve()"
_EXIT_SECONDS = 2
_SOURCE_FOLDERS = ("", "*/", "*/*/")
"""Where in a project its installed packages may come from: its root, or a folder such as `src`."""


def given_packages() -> list[Path]:
    packages = os.environ.get(PACKAGES_VARIABLE)
    if packages and not Path(packages).is_dir():
        raise EvalkitError(f"{PACKAGES_VARIABLE} names {packages}, which is no folder. Mend or unset it.")
    return [Path(packages).resolve()] if packages else []


class BaseProcess(Executor):
    """One process for all calls, with a thread for each, as the working tree's agent has.

    Args:
        folders: Those of the base's config.
        packages: Folders of its own dependencies, which it searches before those of this process.
    """

    def __init__(
        self,
        mirror: "Mirror",
        folders: Sequence[Path],
        packages: Sequence[Path],
        environment: Mapping[str, str],
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-B", "-P", "-c", _START, str(_EVALKIT.parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._lock, self._numbers = threading.Lock(), count()
        self._waiting: dict[int, Future[Any]] = {}
        self._ended = False
        threading.Thread(target=self._listen, daemon=True, name="evalkit").start()
        path = [str(Path(entry).absolute()) for entry in sys.path]
        self._isolated = self.submit(_isolate, mirror, path, [*folders], [*packages])

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        number = next(self._numbers)
        if number:
            self._isolated.result()
        with self._lock:
            if self._ended:
                raise self._broken()
            self._waiting[number] = future
            with suppress(BrokenPipeError):  # the listener fails the future
                _send((number, function, args, kwargs), self._requests)
        return future

    def load(self, target: str, folders: Sequence[Path]) -> None:
        """Import the agent now, so that a base that cannot be is known before any call is paid for."""
        try:
            self.submit(_load, target, folders).result()
        except BrokenExecutor as error:
            raise EvalkitError(f"While '{target}' was being imported, {error}.") from None

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with suppress(OSError):
            self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        try:
            with cast(IO[bytes], self._process.stdout) as answers:
                for number, raised, value in _received(answers):
                    future = self._waiting.pop(number)
                    (future.set_exception if raised else future.set_result)(value)
        finally:
            with self._lock:
                self._ended = True
            for future in self._waiting.values():
                future.set_exception(self._broken())

    def _broken(self) -> BrokenExecutor:
        return BrokenExecutor("the process of the base's agent has ended")


def _load(target: str, folders: Sequence[Path]) -> None:
    try:
        load_function(target, folders)
    except SetupError as error:  # only this process knows the keys that the import has loaded
        raise SetupError(Scrubber().text(str(error))) from None


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _received(pipe: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):  # the other process has ended, perhaps in mid-message
        while True:
            yield pickle.load(pipe)


def serve() -> None:
    """The base's process. It ends with its input, and so never outlives evalkit."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the agent prints must reach neither the pipe nor `--json`
    sys.stdout = sys.stderr
    lock = threading.Lock()

    def answer(number: int, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        try:
            message = number, False, function(*args, **kwargs)
        except Exception as error:
            message = number, True, error
        with lock:
            _send(message, answers)

    WATCHDOG.allowed = True
    with WATCHDOG.guarding("It is the base's agent."):
        for request in _received(requests):
            threading.Thread(target=answer, args=request, daemon=True).start()
    sys.stderr.flush()
    os._exit(0)  # the agent's own threads may never end


@dataclass(frozen=True, slots=True)
class Mirror:
    """Maps places in the working tree to the same places in the base."""

    root: Path
    working_root: Path
    """The folder of the working tree that `root` is the counterpart of."""

    def of(self, path: str | Path) -> Path | None:
        """None for a place that is not the working tree's own, such as a virtual environment inside it."""
        real = Path(path).resolve()
        others: list[str | Path] = [self.root, _EVALKIT, sys.prefix, sys.base_prefix, *_site_folders()]
        inside = [one for one in (Path(other).resolve() for other in others) if self._holds(one)]
        if not real.is_relative_to(self.working_root) or any(map(real.is_relative_to, inside)):
            return None
        return self.root / real.relative_to(self.working_root)

    def sources(self, folders: Sequence[Path], path: Iterable[str]) -> list[Path]:
        """Where the base's modules may be, given its config's folders and the working tree's import path."""
        usual = [one / name for one in (*folders, self.root) for name in ("src", "")]
        return list(dict.fromkeys([*folders, *filter(None, map(self.of, path)), *usual]))

    def site_folders(self) -> list[Path]:
        """The counterparts of this process's folders of packages, where those are in the working tree."""
        ours = (Path(folder).resolve() for folder in site.getsitepackages())
        return [self.root / one.relative_to(self.working_root) for one in ours if self._holds(one)]

    def _holds(self, folder: Path) -> bool:
        return self.working_root in folder.parents


def _site_folders() -> list[str]:
    return [*site.getsitepackages(), site.getusersitepackages()]


def _isolate(mirror: Mirror, path: list[str], folders: list[Path], packages: list[Path]) -> None:
    """Have every way of reaching the working tree's code reach the base's."""
    sys.path[:] = path
    copies, installed = _installed_from(mirror)
    sources = mirror.sources(folders, (entry for entry in path if Path(entry) not in packages))
    own = [str(one) for one in dict.fromkeys([*sources, *installed, *packages])]
    rest = [entry for entry in path if not mirror.of(entry)]
    # The standard library stays ahead, as it is of an installed project.
    standard = [entry for entry in rest if Path(os.__file__).parent in (Path(entry), Path(entry).parent)]
    standard = [entry for entry in standard if entry not in _site_folders()]
    sys.path[:] = dict.fromkeys([*standard, *own, *rest])
    # For the processes that the agent starts.
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    kept = [str(Path(entry).absolute()) for entry in inherited if not mirror.of(entry)]
    os.environ["PYTHONPATH"] = os.pathsep.join([*own, *kept])
    for name, module in list(sys.modules.items()):  # a .pth file may have imported some
        if (file := getattr(module, "__file__", None)) and mirror.of(file):
            del sys.modules[name]
    sys.meta_path.insert(0, _Redirector(mirror, copies))
    here = mirror.of(Path.cwd())
    if here:
        os.chdir(here if here.is_dir() else folders[0])


def _installed_from(mirror: Mirror) -> tuple[set[str], list[Path]]:
    """The files that pip copied out of the working tree, and the base's folders that hold their originals."""
    copies: set[str] = set()
    sources: list[Path] = []
    for distribution in metadata.distributions():
        url = urlsplit(json.loads(distribution.read_text("direct_url.json") or "{}").get("url", ""))
        project = mirror.of(url2pathname(url.path)) if url.scheme == "file" else None
        if not project or project.suffix in (".whl", ".gz", ".zip"):
            continue
        sources += [project / "src", project]
        files = [file for file in distribution.files or () if file.suffix == ".py" and ".." not in file.parts]
        files = [file for file in files if file.parts[0] != _EVALKIT.name]
        copies |= {os.path.realpath(str(distribution.locate_file(file))) for file in files}
        for top in sorted({file.parts[0] for file in files}):
            found = (one for place in _SOURCE_FOLDERS for one in sorted(project.glob(place + top)))
            sources += [one.parent for one in found][:1]
    return copies, sources


class _Redirector:
    """The first finder. An editable install may reach the working tree with no help from `sys.path`."""

    def __init__(self, mirror: Mirror, copies: set[str]) -> None:
        self._mirror, self._copies = mirror, copies

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.origin is None or not spec.has_location:
            return spec
        theirs = self._mirror.of(spec.origin)
        if theirs is None and os.path.realpath(spec.origin) not in self._copies:
            return spec
        if theirs is None or not theirs.is_file():
            raise ModuleNotFoundError(f"No module named '{name}' in the base", name=name)
        return spec_from_file_location(name, theirs)
