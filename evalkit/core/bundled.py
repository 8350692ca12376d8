"""This copy's version, notebooks and example: inside the package in a wheel, beside it in a checkout."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


@cache
def version() -> str:
    from importlib import metadata  # slow to import

    return metadata.version("evalkit-ci")


def notebook(name: str) -> Path:
    """The shipped notebook of this name, such as `run`."""
    return _packaged_or(_PACKAGE.parent / "notebooks", "_notebooks") / f"{name}.ipynb"


def example_folder() -> Path:
    """The folder that holds the example's `evalkit.toml` and `suite/`."""
    return _packaged_or(_PACKAGE.parent, "_example")


def _packaged_or(in_checkout: Path, packaged: str) -> Path:
    return _PACKAGE / packaged if (_PACKAGE / packaged).is_dir() else in_checkout
