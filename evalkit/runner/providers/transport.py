"""The one HTTP client, behind all three wire formats."""

import asyncio
import json
import os
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
from pydantic_core import PydanticSerializationError, to_json
from yarl import URL

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Misbehaved, TimedOut, sort_response
from evalkit.core.trials import Reply, ToolCall
from evalkit.runner.providers.endpoint import Endpoint, Request
from evalkit.runner.providers.wire import NATIVE, Json, NoAnswer, Prompt, assistant_message

_NO_ANSWER = (NoAnswer, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_REASONING = re.compile(r"\s*<(reasoning|think|thinking|thought)>")
_CACHE_HEADERS = (
    "x-openrouter-cache-status",
    "cf-aig-cache-status",
    "helicone-cache",
    "x-portkey-cache-status",
)


class HttpProvider:
    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession, timeout: float) -> None:
        self._endpoint, self._session, self._timeout = endpoint, session, timeout
        self._url = URL(endpoint.url)
        self._proxy = _proxy_for(self._url)

    async def answer(self, case: Case, index: int) -> Reply:
        request = self._endpoint.request(case)
        response, text = await self._post(_encoded(request.body))
        if 300 <= response.status < 400:
            place = response.headers.get("Location", "another address").partition("?")[0]
            raise SetupError(
                f"{self._endpoint.address} redirects to {place}, and a key is never sent on. "
                "Set `base_url` to the final address."
            )
        reply = self._read(text, request) if response.status < 300 else None
        if reply is None:
            raise sort_response(response.status, text, response.headers)
        replayed = any("HIT" in response.headers.get(name, "").upper() for name in _CACHE_HEADERS)
        return replace(reply, replayed=True) if replayed else reply

    def _read(self, text: str, request: Request) -> Reply | None:
        """Where more steps may follow, the reply's one message is what the next request has to carry."""
        try:
            body = json.loads(text)
            if body.get("error"):
                return None
            reply = self._endpoint.wire.read(body)
            silent = not (reply.text or reply.calls or reply.stop)
            if silent and reply.input_tokens == reply.output_tokens == 0:  # a gateway reached no model
                return None
            answer = _without_reasoning(reply.text, request.prompt)
            calls = tuple(ToolCall(request.names.own(c.tool), c.args, c.malformed) for c in reply.calls)
            if (answer, calls) != (reply.text, reply.calls):
                reply = replace(reply, text=answer, calls=calls)
            if not request.prompt.goes_on:
                return reply
            ids, native = self._endpoint.wire.echo(body)
            message = assistant_message(answer, zip(ids, calls, strict=True)) | {NATIVE: native}
            return replace(reply, messages=(message,))
        except _NO_ANSWER:
            return None

    async def _post(self, body: bytes) -> tuple[aiohttp.ClientResponse, str]:
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._session.post(
                    self._url, data=body, proxy=self._proxy, allow_redirects=False
                ) as response,
            ):
                return response, await _read_within_limit(response)
        except TimeoutError:
            raise TimedOut(f"no answer in {self._timeout:g} s") from None
        except aiohttp.ClientConnectorCertificateError as error:
            raise SetupError(
                f"The certificate of {error.host} is not trusted ({error.certificate_error}). "
                "Set SSL_CERT_FILE to the file of the authority that signed it."
            ) from None
        except aiohttp.ClientHttpProxyError as error:
            raise sort_response(error.status, f"the proxy said: {error.message}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ProviderError(f"{type(error).__name__}: {error}") from None


@asynccontextmanager
async def connect(endpoint: Endpoint, timeout: float) -> AsyncIterator[HttpProvider]:
    """A provider whose connections last for the block. The runner, not the pool, limits concurrency."""
    trust = _trusted_authorities() if endpoint.url.startswith("https") else True
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=trust),
        headers=endpoint.headers(),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield HttpProvider(endpoint, session, timeout)


def _encoded(body: Json) -> bytes:
    try:
        return to_json(body)
    except PydanticSerializationError:  # half a surrogate pair, which a model can emit, has no UTF-8 form
        return json.dumps(body).encode()


def _without_reasoning(text: str, prompt: Prompt) -> str:
    """Some gateways open the text with the model's reasoning. Tags that the prompt asks for stay."""
    if "</think>" in text and "<think>" not in text:  # a chat template has opened the tag for the model
        return _without_reasoning(f"<think>{text}", prompt).removeprefix("<think>")
    while opening := _REASONING.match(text):
        asked = (prompt.system, [message for message in prompt.messages if message["role"] != "assistant"])
        if re.search(f"</?{opening[1]}>", repr(asked)):
            break
        text = text[opening.end() :].partition(f"</{opening[1]}>")[2].lstrip()
    return text


async def _read_within_limit(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > limits.REPLY_BYTES:
            problem = f"The reply is over the limit of {limits.REPLY_BYTES // limits.MB} MB."
            raise Misbehaved("reply too large", problem) if response.status < 300 else ProviderError(problem)
    return body.decode("utf-8-sig", errors="replace")


def _proxy_for(url: URL) -> URL | None:
    """Looked up once: aiohttp's `trust_env` would do it on a thread for each request, and read ~/.netrc."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    try:
        address = URL(proxy if "://" in proxy else f"http://{proxy}")
        if address.scheme in ("http", "https") and address.host:
            return address
    except ValueError:
        pass
    raise SetupError(
        f"The proxy in the environment is not an HTTP one. Set {url.scheme.upper()}_PROXY to one."
    )


def _trusted_authorities() -> ssl.SSLContext:
    """The system's, or those of SSL_CERT_FILE and SSL_CERT_DIR, and any bundle set for requests or curl."""
    context = ssl.create_default_context()
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            try:
                context.load_verify_locations(bundle)
            except OSError:
                raise SetupError(f"{variable} is not a file of certificates. Correct or unset it.") from None
    return context
