"""The `http` provider: the user's own service, which gets one POST for each turn."""

import asyncio
import os
import re
import socket
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property, partial
from urllib.parse import SplitResult

from evalkit.core.cases import Case, digest
from evalkit.core.config import Config
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import sort_response
from evalkit.core.trials import Reply
from evalkit.runner.providers.access import expanded, headers_for, web_address
from evalkit.runner.providers.agent import Agent, Provider
from evalkit.runner.providers.client import Client, encoded, open_client
from evalkit.runner.providers.processes import Child, Processes, ended
from evalkit.runner.providers.shapes import Body, ReplyPaths
from evalkit.runner.providers.wire import Json, as_messages, first_turn, text_of
from evalkit.suite.template import prompted

_LEAST_START_SECONDS = 30
_STOP_SECONDS = 2


class ServiceAgent(Agent):
    @staticmethod
    def target_of(config: Config) -> str:
        address = re.sub(r"(?<=//)[^/]*@|\?.*", "", config.url or "")
        return f"{address} #{digest([config.start, config.body, config.reply])}"

    @staticmethod
    def as_base(theirs: Config, ours: Config) -> Config:
        services = [config for config in (ours, theirs) if config.provider == "http"]
        if not ours.url_on_base and all(config.start for config in services):
            return theirs
        address, other = (
            os.path.expandvars(url or "").rstrip("/").replace("//localhost", "//127.0.0.1")
            for url in (ours.url, ours.url_on_base)
        )
        if other in ("", address):
            raise SetupError(
                "Both sides could call the same service. Set `start`, so that each side runs its own. "
                "If both are already deployed, set `url_on_base` to the base's own address."
            )
        return theirs.model_copy(update={"url": ours.url_on_base, "start": None})

    @property
    def runs_from_folder(self) -> bool:
        return bool(self.config.start)

    @property
    def destination(self) -> str:
        return self.scrubber.text(self.config.url or "")

    @cached_property
    def _body(self) -> Body | None:
        return None if self.config.body is None else Body(self.config.body)

    @cached_property
    def _paths(self) -> ReplyPaths:
        return ReplyPaths(self.config.reply)

    def check(self, *, dry: bool) -> None:
        config = self.config
        if not config.url:
            raise SetupError('The `http` provider needs a `url`, as in url = "http://127.0.0.1:8000/chat".')
        if config.start and not ("${PORT}" in config.url or "$PORT" in config.url):
            raise SetupError(
                "With `start`, each side's service gets a free port, and `url` has to use it. "
                'Write it as in "http://127.0.0.1:${PORT}/chat", and have the service listen on PORT.'
            )
        ReplyPaths(config.reply)
        for case in (prompted(case, self.setup.template) for case in self.run.cases):
            self.request(first_turn(case))
        if not dry:
            headers_for(self._address(1), "http", config, {})

    def heeds_model(self) -> bool:
        return self._body is None or "model" in self._body.variables

    def request(self, case: Case, index: int = 0, opening: str = "") -> Json:
        given = self.as_json(case, index)
        if self._body is None:
            return given
        messages = as_messages(case.input)
        asked = [message.get("content") for message in messages if message["role"] == "user"]
        # A service that keeps its own history needs a name for it that no other trial, side or run shares.
        session = uuid.uuid5(uuid.NAMESPACE_OID, digest([opening, case.id, index]))
        message = text_of(asked[-1]) if asked else ""
        return self._body.filled(given | {"messages": messages, "message": message, "session": str(session)})

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Provider]:
        config, child = self.config, None
        url = self._address(port := _free_port())
        headers = headers_for(url, "http", config, {})
        async with AsyncExitStack() as stack:
            if config.start:
                processes = stack.enter_context(Processes(config.folder, self.environment, self.scrubber))
                processes.environment["PORT"] = str(port)
                child = await stack.enter_async_context(processes.running(config.start))
                stack.push_async_callback(_stop, child)
                await _await_start(child, url.hostname, port, max(config.timeout, _LEAST_START_SECONDS))
            client = open_client(url.geturl(), headers, config.timeout, direct=bool(child))
            yield partial(self._answer, await stack.enter_async_context(client), child, uuid.uuid4().hex)

    def _address(self, port: int) -> SplitResult:
        variables = {**os.environ, "PORT": str(port)} if self.config.start else os.environ
        return web_address(expanded(self.config.url or "", "`url`", variables), "`url`")

    async def _answer(
        self, client: Client, child: Child | None, opening: str, case: Case, index: int
    ) -> Reply:
        try:
            response, text = await client.post(encoded(self.request(case, index, opening)))
        except ProviderError:
            if child and await ended(child.gone, 0.2):  # its sockets close first
                raise await _died(child, "in the middle of the run") from None
            raise
        if response.status in (404, 405):
            said = self.scrubber.message(text, 200)
            raise SetupError(f"{self.destination} takes no POST. Check `url`. HTTP {response.status}: {said}")
        if response.status >= 300:
            raise sort_response(response.status, text, response.headers)
        return self._paths.read(text, response.content_type, case)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def _await_start(child: Child, host: str | None, port: int, seconds: float) -> None:
    """It only connects, since a request that the service does not expect might crash it."""
    deadline = time.monotonic() + seconds
    while not await ended(child.gone, 0.02):
        with suppress(OSError):
            _, connection = await asyncio.wait_for(asyncio.open_connection(host, port), 1)
            connection.close()
            return
        if time.monotonic() > deadline:
            raise SetupError(
                f"The service did not listen on PORT ({port}) within {seconds:g} s. "
                f"Have it read that variable, or raise `timeout`.\n{child.last_words}"
            )
    raise await _died(child, "before it answered")


async def _stop(child: Child) -> None:
    """It is asked first, so that it can stop what it runs elsewhere, such as a container."""
    child.kill(gently=True)
    await ended(child.closed, _STOP_SECONDS)


async def _died(child: Child, when: str) -> SetupError:
    await ended(child.closed, 0.2)  # its last output is still in the pipes
    return SetupError(
        f"The service of `start` ended {when} ({child.ending}). Its output:\n{child.last_words}"
    )
