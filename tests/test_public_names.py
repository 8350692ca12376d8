import pkgutil

import pytest

import evalkit


def test_every_public_name_can_be_imported():
    assert {"check", "plots"} <= set(dir(evalkit))
    assert all(getattr(evalkit, name).__name__.endswith(name) for name in dir(evalkit))


def test_no_module_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(evalkit.__path__)} & set(dir(evalkit))


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="gaet"):
        _ = evalkit.gaet
