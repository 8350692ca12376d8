"""The flags and the mark of `pytest --evalkit`. Every pytest run loads this file, so it stays light."""

import pytest

_VALUES = {
    "config": ("FILE", "The config, if not evalkit.toml."),
    "history": ("FILE", "The history, in place of the config's."),
    "model": ("ID", "The model's name in the history, in place of the config's."),
    "trials": ("N", "Trials a test, in place of the config's."),
    "report": ("FILE", "Also write the HTML report here."),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalkit")
    group.addoption("--evalkit", action="store_true", help="Repeat the marked tests, and judge them.")
    group.addoption("--evalkit-record", action="store_true", help="Do so, and record the run as a night.")
    group.addoption("--evalkit-strict", action="store_const", const=True, help="Fail on any test that fell.")
    for name, (metavar, text) in _VALUES.items():
        group.addoption(f"--evalkit-{name}", metavar=metavar, type=int if metavar == "N" else str, help=text)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "evalkit(kind='', critical=False): a case that --evalkit judges against its own history."
    )
    if config.option.evalkit or config.option.evalkit_record:
        if pytest.version_tuple < (8,):
            pytest.exit("evalkit: --evalkit needs pytest 8.0 or newer. Upgrade pytest.", returncode=3)
        from evalkit.project.pytest_gate import Gate

        config.pluginmanager.register(Gate(config), "evalkit-gate")
