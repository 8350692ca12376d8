import ast
import pkgutil
from pathlib import Path

import pytest

import evalkit


def test_type_checkers_see_the_same_names_as_programs_do():
    tree = ast.parse(Path(evalkit.__file__).read_text())
    declared = {
        name.asname: getattr(__import__(node.module, fromlist=[name.name]), name.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("evalkit")
        for name in node.names
    }
    assert declared == {name: getattr(evalkit, name) for name in dir(evalkit)}


def test_no_module_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(evalkit.__path__)} & set(dir(evalkit))


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'gaet'"):
        _ = evalkit.gaet
