"""Tells a team whether its LLM agent really got worse. docs/reference.md describes its public names."""

import sys
from pkgutil import resolve_name
from typing import Any

import lazy_loader

# The names are listed in `__init__.pyi`. None is imported until it is used, so the command starts quickly.
_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and "IPython" in sys.modules:
        resolve_name("evalkit.reporting.display:attach")()
    return _imported(name)
