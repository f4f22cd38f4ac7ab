"""Who is trusted, and how the server is started."""

import socket
import tomllib
from pathlib import Path

import pytest

from infercalc.dashboard.access import TRUST_VARIABLE, is_trusted

CONFIG = Path(__file__).resolve().parents[3] / ".streamlit" / "config.toml"


@pytest.fixture(autouse=True)
def untrusting(monkeypatch):
    monkeypatch.setenv(TRUST_VARIABLE, "")


@pytest.fixture
def options_of(cli, monkeypatch):
    """What the command would hand to Streamlit."""

    def started(*flags):
        handed = []
        monkeypatch.setattr("streamlit.web.cli.main", lambda words, **_: handed.extend(words))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        assert cli("dashboard", "--port", port, *flags).code == 0
        return dict(word[2:].split("=") for word in handed[2:])

    return started


@pytest.mark.parametrize(
    ("bound", "headers", "trusted"),
    [
        ("127.0.0.1", {"Host": "127.0.0.1:8501"}, True),
        ("localhost", {"Host": "localhost:9000"}, True),
        ("::1", {"Host": "[::1]:8501"}, True),
        (None, {"Host": "localhost"}, False),
        ("0.0.0.0", {"Host": "localhost"}, False),
        ("::", {"Host": "localhost"}, False),
        ("127.0.0.1", {"Host": "dashboard.example"}, False),
        ("127.0.0.1", {"Host": "[broken"}, False),
        ("127.0.0.1", {"Host": "localhost", "X-Forwarded-For": "192.0.2.7"}, False),
    ],
)
def test_only_a_direct_visit_to_loopback_is_trusted(bound, headers, trusted):
    assert is_trusted(bound, headers) is trusted


def test_the_operator_can_trust_everyone(options_of):
    options_of("--host", "0.0.0.0")
    assert not is_trusted("0.0.0.0", {})
    options_of("--host", "0.0.0.0", "--trust-visitors")
    assert is_trusted("0.0.0.0", {})


def flattened(table, prefix=""):
    for name, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value).lower() if isinstance(value, bool) else str(value)


def test_both_ways_to_start_are_private_and_alike(options_of):
    options = options_of()
    del options["server.port"]
    assert options == dict(flattened(tomllib.loads(CONFIG.read_text())))
    assert options["server.address"] == "127.0.0.1"
    assert options["browser.gatherUsageStats"] == "false"


def test_a_port_in_use_gets_a_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("dashboard", "--port", taken.getsockname()[1])
    assert result.code == 2
    assert "another --port" in result.err
