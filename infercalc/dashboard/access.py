"""Whether a visitor may use the server's files, devices and stored data."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from infercalc_intake.hosts import is_loopback

TRUST_VARIABLE = "INFERCALC_TRUST_VISITORS"
_PROXY_HEADERS = {"forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"}


def is_trusted(bound_address: str | None, headers: Mapping[str, str]) -> bool:
    """Only on a server bound to loopback and reached directly, unless the operator says so.

    A proxy in front of a loopback port shows in the request's headers.
    """
    if os.environ.get(TRUST_VARIABLE) == "1":
        return True
    named = {name.lower(): value for name, value in headers.items()}
    try:
        asked_for = urlsplit(f"//{named.get('host', 'localhost')}").hostname
    except ValueError:
        return False
    direct = is_loopback(asked_for) and _PROXY_HEADERS.isdisjoint(named)
    return direct and is_loopback(bound_address)
