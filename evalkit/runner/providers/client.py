"""The one HTTP client, for the model APIs and for the user's own service."""

import asyncio
import json
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
import truststore
from pydantic_core import PydanticSerializationError, to_json
from yarl import URL

from evalkit.core import limits
from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import TimedOut, sort_response, too_large


@dataclass(frozen=True, slots=True)
class Client:
    session: aiohttp.ClientSession
    url: URL
    proxy: URL | None
    timeout: float

    async def post(self, body: bytes) -> tuple[aiohttp.ClientResponse, str]:
        """Gives the response, whatever its status, and its whole text."""
        try:
            async with (
                asyncio.timeout(self.timeout),
                self.session.post(self.url, data=body, proxy=self.proxy, allow_redirects=False) as response,
            ):
                text = await _read_within_limit(response)
        except TimeoutError:
            raise TimedOut(f"no answer in {self.timeout:g} s") from None
        except aiohttp.ClientConnectorCertificateError as error:
            raise SetupError(
                f"The certificate of {error.host} is not trusted ({error.certificate_error}). "
                "Set SSL_CERT_FILE to the file of the authority that signed it."
            ) from None
        except aiohttp.ClientHttpProxyError as error:
            raise sort_response(error.status, f"the proxy said: {error.message}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ProviderError(f"{type(error).__name__}: {error}") from None
        if 300 <= response.status < 400:
            place = response.headers.get("Location", "another address").partition("?")[0]
            raise SetupError(
                f"{self.url.with_query(None)} redirects to {place}, and a key is never sent on. "
                "Put the final address in the config."
            )
        return response, text


@asynccontextmanager
async def open_client(
    address: str, headers: Mapping[str, str], timeout: float, *, direct: bool = False
) -> AsyncIterator[Client]:
    """Its connections last for the block. The runner, not the pool, limits concurrency.

    Args:
        address: Any login in it is among the `headers` already.
        direct: It is on this machine, so no proxy could reach it.
    """
    url = URL(address).with_user(None)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, ssl=_trusted_authorities() if url.scheme == "https" else True
        ),
        headers=headers,
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Client(session, url, None if direct else _proxy_for(url), timeout)


def encoded(body: object) -> bytes:
    try:
        return to_json(body)
    except PydanticSerializationError:  # half a surrogate pair, which a model can emit, has no UTF-8 form
        return json.dumps(body).encode()


async def _read_within_limit(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > limits.REPLY_BYTES:
            raise too_large() if response.status < 300 else ProviderError(too_large().detail)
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
    """The system's own store, which Python on macOS does not read, and any bundle that is named."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        if bundle := os.environ.get(variable):
            try:
                context.load_verify_locations(bundle)
            except OSError:
                raise SetupError(f"{variable} is not a file of certificates. Correct or unset it.") from None
    return context
