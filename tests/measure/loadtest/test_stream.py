import asyncio
import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infercalc_measure.loadtest.stream import send

EVENTS = [
    {"choices": [{"delta": {"role": "assistant", "content": None}}]},
    {"choices": [{"delta": {"reasoning_content": "hm\u2028m"}}]},
    {"choices": [{"delta": {"content": "né"}}]},
    {"choices": [{"delta": {}, "finish_reason": "length"}]},
    {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 5}},
]
LINES = [f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode() for event in EVENTS]
GOOD = b": keep-alive\n\n" + b"".join(LINES) + b"data: [DONE]\n\n"


def received(content, piece=1000):
    async def pieces():
        for start in range(0, len(content), piece):
            yield content[start : start + piece]

    async def ask():
        transport = httpx.MockTransport(lambda _: httpx.Response(200, content=pieces()))
        async with httpx.AsyncClient(transport=transport) as client:
            return await send(client, "http://127.0.0.1/", {}, due=0, timeout_s=30)

    return asyncio.run(ask())


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_tokens_come_from_usage_however_the_network_cuts_the_stream(piece):
    outcome = received(GOOD, piece)
    assert (outcome.error, len(outcome.chunks)) == (None, 2)
    assert (outcome.input_tokens, outcome.output_tokens) == (7, 5)


@pytest.mark.parametrize("empty", [{"text": ""}, {"delta": {"content": ""}}])
def test_a_special_token_has_no_text_but_counts(empty):
    role = {"delta": {"role": "assistant", "content": ""}}
    choices = [role, empty, empty, empty | {"finish_reason": "length"}]
    lines = [f"data: {json.dumps({'choices': [choice]})}\n\n".encode() for choice in choices]
    outcome = received(b"".join(lines) + LINES[4])
    assert (outcome.error, len(outcome.chunks)) == (None, 2)


def test_a_recorded_llama_server_stream(reference):
    outcome = received((reference / "formats/llama-server/completions.sse").read_bytes())
    assert (outcome.input_tokens, outcome.output_tokens, outcome.cached_tokens) == (4, 3, 0)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"".join(LINES[:3]), "no finish reason"),
        (b"".join(LINES[:4]), "no usage"),
        (LINES[0] + LINES[3] + LINES[4], "empty"),
        (LINES[2] + b'error: {"message": "slot lost"}\n\n', "slot lost"),
        (LINES[2] + b'data: {"error": "gone"}\n\ndata: [DONE]\n\n', "gone"),
        (GOOD.replace(b"length", b"abort"), "abort"),
        (b"data: " + b"x" * 2**21, "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_stream_is_a_failure(content, error):
    assert error in received(content, 2**16).error


@given(st.integers(0, len(GOOD)), st.integers(0, 30), st.binary(max_size=6))
def test_damage_gives_a_whole_answer_or_a_failure(start, length, junk):
    outcome = received(GOOD[:start] + junk + GOOD[start + length :])
    assert outcome.error or (outcome.chunks and outcome.output_tokens and outcome.finished)
