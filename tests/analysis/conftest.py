from tests.loopback import server  # noqa: F401
