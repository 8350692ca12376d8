from tests.loopback import provider, server, shop  # noqa: F401
