"""One address that an audit reads. No message repeats more of it than its host and port."""

import json
import time
from typing import Any

import httpx

from infercalc_intake.errors import InputError
from infercalc_measure.addresses import KEY_VARIABLE, key_header, parse_url

TIMEOUT_S = 30


class UnreachableError(InputError):
    """The address gave no page this time."""


class Endpoint:
    """It sends only GET, follows no redirect and uses no proxy."""

    def __init__(self, address: str) -> None:
        self.url = parse_url(address, "sources")
        self.place = self.url.netloc.decode()
        self.client = httpx.Client(
            headers=key_header(),  # a user and password in the address take its place
            timeout=TIMEOUT_S,
            verify=httpx.create_ssl_context(),
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def close(self) -> None:
        self.client.close()

    def below(self, path: str, **query: str | float) -> httpx.URL:
        return self.url.copy_with(path=self.url.path.rstrip("/") + path).copy_merge_params(query)

    def text(self, url: httpx.URL, max_bytes: int) -> str:
        deadline, body = time.monotonic() + 4 * TIMEOUT_S, bytearray()
        try:
            with self.client.stream("GET", url) as response:
                self._check(response)
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > max_bytes or time.monotonic() > deadline:
                        raise InputError(
                            f"sources: {self.place} sent over {max_bytes // 2**20} MiB, or took "
                            f"over {4 * TIMEOUT_S} s. Ask for less, with --labels."
                        )
        except httpx.HTTPError as error:
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise UnreachableError(
                f"sources: cannot read {self.place}: {cause}. Is it running?"
            ) from None
        return body.decode(errors="replace")

    def json(self, url: httpx.URL, max_bytes: int) -> Any:
        try:
            return json.loads(self.text(url, max_bytes))
        except (json.JSONDecodeError, RecursionError):
            return None

    def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        fix = "Give a /metrics page, or the root of a Prometheus server"
        if response.status_code in (401, 403):
            fix = f"Put its token in {KEY_VARIABLE}, or user:password@ in the address"
        elif response.is_redirect:
            fix = "Redirects are not followed: give the address that it leads to"
        elif response.status_code in (422, 503) and response.url.path.endswith("query_range"):
            fix = "Ask for less, with --labels or a shorter --duration-s"
        elif response.status_code == 501:
            fix = "Start llama-server with --metrics"
        raise UnreachableError(
            f"sources: {self.place} answered HTTP {response.status_code}. {fix}."
        )
