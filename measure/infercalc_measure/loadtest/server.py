"""The server under test: where it is, what it says of itself, and how to ask it for tokens."""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from infercalc_calc.engines import find_engine
from infercalc_calc.engines.engine import Engine
from infercalc_intake.errors import InputError
from infercalc_intake.hosts import is_loopback
from infercalc_measure.addresses import KEY_VARIABLE, api_key, key_header, parse_url
from infercalc_measure.importers import sglang
from infercalc_measure.loadtest.prompts import Ruler, prompt
from infercalc_measure.loadtest.schedule import Request
from infercalc_measure.loadtest.stream import Outcome, head_of, send

RULER_WORDS = (8, 72)
LOOKUP_TIMEOUT_S = 10
MAX_ERROR_LENGTH = 200

EXTENSIONS = (
    ("ignore_eos", "cache_salt", "cache_prompt"),
    ("ignore_eos", "cache_salt"),
    ("ignore_eos",),
    (),
)
"""Fields that OpenAI's own API lacks. A server that rejects some is asked again with fewer."""

_CHAT, _COMPLETIONS = "/chat/completions", "/completions"


def server_url(text: str) -> httpx.URL:
    url = parse_url(text, "url")
    if url.userinfo:
        raise InputError(f"url: leave credentials out of it, and put the key in {KEY_VARIABLE}.")
    return url


def open_client(url: httpx.URL) -> httpx.AsyncClient:
    """A fresh connection for each request, as llama-server drops those it offers to keep."""
    return httpx.AsyncClient(
        headers=key_header(),
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        timeout=None,
        trust_env=not is_loopback(url.host),  # a proxy has no place in front of this machine
    )


@dataclass
class Server:
    """`identify` it, then `warm_up`, and then it is ready to `ask`."""

    client: httpx.AsyncClient
    url: httpx.URL
    timeout_s: float
    served_model: str = ""
    extensions: tuple[str, ...] = EXTENSIONS[0]
    replicas: int = 1  # behind its one address
    ruler: Ruler = field(default_factory=Ruler)
    route: str = _COMPLETIONS

    async def identify(self, served_model: str | None, model: str | None) -> dict[str, Any]:
        """Choose the model to ask for, and return what the server tells of a measurement."""
        match await self._get(f"{self._base}/models"):
            case {"data": list(entries)}:
                listed = {str(e["id"]): e for e in entries if isinstance(e, dict) and "id" in e}
            case _:
                listed = {}
        if not served_model and len(listed) > 1 and model not in listed:
            names = _scrubbed(", ".join(listed))
            raise InputError(f"served_model: the server has several. Choose from: {names}.")
        only = next(iter(listed)) if len(listed) == 1 else None
        self.served_model = served_model or only or model or ""
        entry = listed.get(self.served_model, {})
        told = {"model": entry.get("root") or self.served_model} if self.served_model else {}
        with suppress(InputError):  # the owner is no engine's name
            engine = find_engine(str(entry.get("owned_by")))
            told |= {"engine": engine.name} | await self._told_setup(engine)
        return told

    async def _told_setup(self, engine: Engine) -> dict[str, Any]:
        for path in engine.info_paths:
            match info := await self._get(self._base.removesuffix("/v1") + path):
                case {"total_slots": int(slots)}:
                    return {"max_num_seqs": slots}
                case {"tp_size": _}:
                    self.replicas = sglang.replicas(info)
                    return sglang.setup(info)
                case {"version": str(version)}:
                    return {"engine_version": version}
        return {}

    async def warm_up(self) -> None:
        """Find a way of asking that works, and learn from usage how words become tokens."""
        path = self.url.path.rstrip("/")
        named = next((route for route in (_CHAT, _COMPLETIONS) if path.endswith(route)), None)
        short, long = (Request(input_tokens=words, output_tokens=8) for words in RULER_WORDS)
        failures = []
        for route in [named] if named else [_COMPLETIONS, _CHAT]:
            for extensions in EXTENSIONS:
                self.route, self.extensions = route, extensions
                first = await self.ask(short)
                if first.error is None:
                    second = _succeeded(await self.ask(long))
                    self.ruler = Ruler.through(
                        (short.input_tokens, first.input_tokens or 0),
                        (long.input_tokens, second.input_tokens or 0),
                    )
                    return
                if first.status not in (400, 404, 405, 422):
                    _succeeded(first)
                failures.append(first)
        _succeeded(min(failures, key=lambda outcome: outcome.status in (404, 405)))

    def body(self, request: Request) -> dict[str, Any]:
        text = prompt(self.ruler.words(request.input_tokens), request.seed)
        chat = {"messages": [{"role": "user", "content": text}]}
        extensions = {"ignore_eos": True, "cache_prompt": False, "cache_salt": secrets.token_hex(8)}
        return {
            "model": self.served_model,
            **(chat if self.route == _CHAT else {"prompt": text}),
            "max_tokens": request.output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
            **{name: extensions[name] for name in self.extensions},
        }

    async def ask(self, request: Request, due: float | None = None) -> Outcome:
        """Send a request now, or at `due` on `time.perf_counter`."""
        body, url = self.body(request), str(self.url.copy_with(path=self._base + self.route))
        if due is None:
            due = time.perf_counter()
        while (early := due - time.perf_counter()) > 0:
            await asyncio.sleep(early)
        outcome = await send(self.client, url, body, due, self.timeout_s)
        outcome.error = outcome.error and _scrubbed(outcome.error)
        return outcome

    @property
    def _base(self) -> str:
        """The path before `/completions`."""
        return self.url.path.rstrip("/").removesuffix(_CHAT).removesuffix(_COMPLETIONS) or "/v1"

    async def _get(self, path: str) -> Any:
        """A page's content, or None if the server has no such page."""
        try:
            async with (
                asyncio.timeout(min(self.timeout_s, LOOKUP_TIMEOUT_S)),
                self.client.stream("GET", self.url.copy_with(path=path)) as response,
            ):
                if response.status_code in (401, 403) and path.endswith("/models"):
                    _refuse(f"HTTP {response.status_code}", response.status_code)
                return await head_of(response) if response.is_success else None
        except httpx.ConnectError as error:
            place = self.url.netloc.decode()
            raise InputError(f"url: cannot connect to {place}: {error}. Is it running?") from None
        except (httpx.HTTPError, TimeoutError):
            return None


def _succeeded(outcome: Outcome) -> Outcome:
    if outcome.error:
        _refuse(outcome.error, outcome.status)
    return outcome


def _refuse(reason: str, status: int | None) -> None:
    fix = f" Put the server's key in {KEY_VARIABLE}." if status in (401, 403) else ""
    raise InputError(f"url: a first request to the server failed: {reason.rstrip('.')}.{fix}")


def _scrubbed(text: str) -> str:
    """The server's words, cut short and without the key, which some servers quote."""
    return (text.replace(api_key(), "***") if api_key() else text)[:MAX_ERROR_LENGTH]
