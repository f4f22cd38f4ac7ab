"""One streamed request, timed as its client sees it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import httpx

MAX_LINE_BYTES = 2**20
MAX_TOKENS = 10**8


class StreamError(Exception):
    """The server refused the request, or broke off its answer."""


@dataclass
class Outcome:
    """Times are seconds on `time.perf_counter`. Tokens are the server's own counts."""

    due: float  # when the request should have left; every latency counts from here
    sent: float
    ended: float = 0.0
    chunks: list[float] = field(default_factory=list)  # arrival of each that carried output
    finished: float | None = None  # arrival of the finish reason
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    status: int | None = None
    error: str | None = None
    timed_out: bool = False

    @property
    def ttft(self) -> float:
        return self.chunks[0] - self.due

    @property
    def latency(self) -> float:
        return (self.finished or self.ended) - self.due

    @property
    def tpot(self) -> float | None:
        """Chunks are not tokens, so the count comes from usage."""
        later_tokens = (self.output_tokens or 0) - 1
        return (self.latency - self.ttft) / later_tokens if later_tokens > 0 else None


async def send(
    client: httpx.AsyncClient, url: str, body: dict[str, Any], due: float, timeout_s: float
) -> Outcome:
    """Make one request. A failure is an outcome too, and is never retried."""
    outcome = Outcome(due=due, sent=time.perf_counter())
    try:
        async with asyncio.timeout(timeout_s), client.stream("POST", url, json=body) as response:
            outcome.status = response.status_code
            if response.status_code != httpx.codes.OK:
                reason = error_message(await head_of(response))
                raise StreamError(f"HTTP {response.status_code}: {reason}")
            await _follow(response.aiter_bytes(), outcome)
    except TimeoutError:
        outcome.error, outcome.timed_out = f"no complete answer in {timeout_s:g} s", True
    except StreamError as error:
        outcome.error = str(error)
    except httpx.HTTPError as error:
        outcome.error = f"{type(error).__name__}: {error}"
    outcome.ended = time.perf_counter()
    return outcome


async def head_of(response: httpx.Response) -> Any:
    """A body that is not a stream, or as much of it as any message needs: JSON, else text."""
    body = b""
    async for data in response.aiter_bytes():
        body += data
        if len(body) > MAX_LINE_BYTES:
            break
    return _parsed(body)


def error_message(body: Any) -> str:
    """The words of an error, wherever this kind of server puts them."""
    match body:
        case {"error": {"message": text}} | {"error": text} | {"message": text} | {"detail": text}:
            return " ".join(str(text).split())
    return " ".join(str(body).split())


async def _follow(received: AsyncIterator[bytes], outcome: Outcome) -> None:
    async for line in _lines(received):
        name, _, data = line.partition(b":")
        if name == b"error":
            raise StreamError(f"in mid-stream: {error_message(_parsed(data))}")
        if name == b"data":
            if data.strip() == b"[DONE]":
                break
            _take(_parsed(data), outcome, time.perf_counter())
    if outcome.finished is None:
        raise StreamError("the stream ended with no finish reason")
    if not outcome.chunks:
        raise StreamError("the answer was empty")
    if not (outcome.input_tokens and outcome.output_tokens):
        raise StreamError("the server sent no usage, so tokens cannot be counted")


async def _lines(received: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Split as bytes: generated text holds characters that `str.splitlines` would break at."""
    begun = b""
    async for data in received:
        *lines, begun = (begun + data).split(b"\n")
        for line in lines:
            yield line
        if len(begun) > MAX_LINE_BYTES:
            raise StreamError("a line of the stream is over 1 MiB")
    yield begun


def _parsed(data: bytes) -> Any:
    text = data.decode("utf-8", "replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _take(event: Any, outcome: Outcome, now: float) -> None:
    if not isinstance(event, dict):
        raise StreamError("an event of the stream is not a JSON object")
    if event.get("error"):
        raise StreamError(f"in mid-stream: {error_message(event)}")
    match event.get("choices"):
        case [dict(choice), *_]:
            if _has_output(choice):
                outcome.chunks.append(now)
            if (reason := choice.get("finish_reason")) in ("error", "abort"):
                raise StreamError(f"in mid-stream: the finish reason is {reason}")
            if reason:
                outcome.finished = now
    if isinstance(usage := event.get("usage"), dict):
        outcome.input_tokens = _count(usage, "prompt_tokens")
        outcome.output_tokens = _count(usage, "completion_tokens")
        outcome.cached_tokens = _count(usage.get("prompt_tokens_details"), "cached_tokens")


def _has_output(choice: dict[str, Any]) -> bool:
    """A special token is streamed as empty text.

    So is the role in a chat's first chunk, which may come before the prefill, and often the
    finish reason. Neither of those is a token.
    """
    delta = choice.get("delta")
    parts = delta if isinstance(delta, dict) else choice
    texts = [parts.get(key) for key in ("text", "content", "reasoning", "reasoning_content")]
    if any(texts) or parts.get("tool_calls"):
        return True
    return "" in texts and not (parts.get("role") or choice.get("finish_reason"))


def _count(counts: Any, name: str) -> int | None:
    value = counts.get(name) if isinstance(counts, dict) else None
    return value if isinstance(value, int) and 0 <= value <= MAX_TOKENS else None
