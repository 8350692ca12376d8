"""Makes a side of another version of the agent: the base, or one of the many that `blame` tries."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit.core.config import Config, load_config
from evalkit.core.errors import EvalkitError
from evalkit.core.user_code import environment_before_imports
from evalkit.results.repository import Repository, without_git_hook
from evalkit.results.run_file import read_run
from evalkit.runner.base_process import BaseProcess, Mirror, given_packages
from evalkit.runner.building import run_setup, with_own_packages
from evalkit.runner.connecting import agent_for, check_provider
from evalkit.runner.drawing import Drawing, Side
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import agent_of
from evalkit.runner.trees import Source, Unbuildable, scratch_folder, write_files, write_tree
from evalkit.suite.loading import load_agent_files

AGENT_FILES = ("system", "template", "tools")
_CONNECTION = ("base_url", "api_key_env", "headers")
"""Given as keywords, these say where the model is, and so hold for every side."""


@dataclass(frozen=True, slots=True)
class Tree(Mirror):
    """The files of a version other than the working tree."""

    commit: str | None
    scratch: Path
    """A folder of its own, outside `root`."""
    shared: tuple[str, ...] = ()
    """What it has as copies from the working tree."""

    def config(self, ours: Config) -> Config:
        """Its own config, as it is to be run beside the working tree's."""
        assert ours.file
        theirs = load_config(
            self.root / ours.folder.resolve().relative_to(self.working_root) / ours.file.name
        )
        written = load_config(ours.file)
        given = {
            key: getattr(ours, key) for key in _CONNECTION if getattr(ours, key) != getattr(written, key)
        }
        # A change that adds `setup` or `start` must not have to be merged before it has any effect.
        if theirs.provider == ours.provider:
            served = ours if ours.start and not theirs.start else theirs
            theirs = theirs.with_settings(
                setup=theirs.setup or ours.setup, start=served.start, url=served.url
            )
        # An absolute path would hand it the working tree's file, and so hide an edit to that.
        return theirs.with_settings(
            **given,
            **{key: self._own(path) for key in AGENT_FILES if (path := getattr(theirs, key))},
            model=theirs.model or ours.model,
            setup=theirs.setup and self._with_own_paths(theirs.setup),
            start=theirs.start and self._with_own_paths(theirs.start),
            command=theirs.command and tuple(map(self._with_own_paths, theirs.command)),
        )

    def environment(self, ours: Mapping[str, str]) -> dict[str, str]:
        """A variable that names a place in the working tree names its own, wherever it has one."""

        def own(entry: str) -> str:
            theirs = Path(entry).is_absolute() and os.path.lexists(entry) and self.of(entry)
            return str(theirs) if theirs and theirs.exists() else entry

        moved = {
            name: os.pathsep.join(map(own, ours[name].split(os.pathsep))) for name in ours.keys() - {"HOME"}
        }
        return {**ours, **moved}

    def _own(self, path: Path) -> Path:
        return self.of(path) or path

    def _with_own_paths(self, text: str) -> str:
        def own(path: re.Match[str]) -> str:
            in_venv = any((folder / "pyvenv.cfg").is_file() for folder in Path(path[0]).parents)
            return path[0] if in_venv else str(self._own(Path(path[0])))

        return re.sub(re.escape(str(self.working_root)) + r"""(?![\w.-])[^\s'";&|]*""", own, text)

    @contextmanager
    def as_its_own_fault(self) -> Iterator[None]:
        """Raises `Unbuildable`, with paths as the user knows them."""
        try:
            yield
        except (EvalkitError, OSError) as error:
            said = str(error).replace(f"{self.root}{os.sep}", "").replace(str(self.root), "its checkout")
            raise Unbuildable(said) from error


def started_side(
    drawing: Drawing, tree: Tree, theirs: Config, held: ExitStack, *, whose: str, name: str
) -> Side:
    """Build a tree and start its agent, on the drawing's cases. Its run has no trials and plans none."""
    environment, packages = tree.environment(without_git_hook(environment_before_imports())), given_packages()
    if theirs.setup:
        environment, own = with_own_packages(environment, tree.scratch / "venv")
        run_setup(theirs, environment, whose=whose)
        environment = tree.environment(environment)  # it may have made more, such as node_modules/.bin
        # `uv sync` makes the counterpart of the environment that evalkit itself may be running in.
        packages += [*own, *tree.site_folders()]
    model, setup, price = agent_of(theirs, load_agent_files(theirs, drawing.run.cases))
    run = replace(
        drawing.run,
        name=f"{drawing.run.name}-{name}",
        model=model,
        setup=replace(setup, commit=tree.commit and tree.commit[:12]),
        # All sides are priced alike, or a corrected price would pass for a rise in cost.
        price=drawing.config.prices.get(model, price),
        planned={},
        adaptive=True,
        base=None,
        trials=(),
        finished=False,
    )
    options = RunOptions(outage=drawing.options.outage if run.scripted else None)
    if agent_for(run, theirs, options).in_process:
        process = BaseProcess(tree, theirs.folders, packages, environment)
        options = replace(options, executor=held.enter_context(process))
        process.load(setup.target or "", theirs.folders)
    check_provider(replace(run, cases=()), theirs, options, dry=False)  # the graders are the working tree's
    # A Python program that it starts must not import the working tree either.
    path = [*tree.sources(theirs.folders, sys.path), *packages, environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, path)))
    return drawing.start(Side(run, theirs, options, environment=environment, held=held))


def open_variant(drawing: Drawing, source: Source, out: Path, *, model: str | None = None) -> int:
    """Add a side that is built from this source, and give its number.

    Args:
        out: Its run file. If that exists, the side starts with its trials.
        model: In place of the one that its config names.

    Raises:
        Unbuildable: It does not load, build or start.
    """
    config, repository = drawing.config, Repository.around(drawing.config.folder)
    assert repository
    with ExitStack() as undo:
        held = undo.enter_context(ExitStack())
        scratch = held.enter_context(scratch_folder())
        tree = Tree(scratch / "tree" / repository.root.name, repository.root, source.commit, scratch)
        with tree.as_its_own_fault():
            if not _prompt_is_enough(repository, source, tree, config):
                write_tree(repository, source, tree.root, config)
            theirs = tree.config(config).with_settings(model=model)
            side = started_side(drawing, tree, theirs, held, whose=source.commit[:12], name=out.stem)
            if theirs.has_own_agent and not agent_for(side.run, theirs, side.options).runs_from_folder:
                raise EvalkitError("It is a service with no `start`, so it cannot be run from its source.")
        run = replace(side.run, path=out)
        if resume := out.exists():
            run = replace(run, trials=read_run(out).trials)
        number = drawing.add(replace(side, run=run, options=replace(side.options, resume=resume)))
        undo.pop_all()
    return number


def _prompt_is_enough(repository: Repository, source: Source, tree: Tree, config: Config) -> bool:
    """Write only the config and the prompt's files, if no code of the project's has a part in an answer."""
    if config.has_own_agent or config.setup:
        return False
    paths = (path.resolve() for path in config.inputs if path not in (config.cases, config.history))
    names = [
        path.relative_to(repository.root).as_posix() for path in paths if repository.root in path.parents
    ]
    with suppress(EvalkitError):
        files = {name: source.files.get(name, repository.read(source.commit, name)) for name in names}
        write_files(files, tree.root, repository.root)
        theirs = tree.config(config)
        if not (theirs.has_own_agent or theirs.setup) and load_agent_files(theirs, ()):
            return True
    shutil.rmtree(tree.root, ignore_errors=True)
    return False
