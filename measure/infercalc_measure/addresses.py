"""The address and the key of a user's server. No message repeats either: both can hold a secret."""

import os

import httpx

from infercalc_intake.errors import InputError

KEY_VARIABLE = "INFERCALC_API_KEY"


def parse_url(text: str, field: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.raw_host or not 0 < (url.port or 1) < 2**16:
        raise InputError(
            f"{field}: give the server's whole address, such as http://127.0.0.1:8000."
        )
    return url


def api_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def key_header() -> dict[str, str]:
    key = api_key()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} holds characters that no key has. Set it again.")
    return {"Authorization": f"Bearer {key}"} if key else {}
