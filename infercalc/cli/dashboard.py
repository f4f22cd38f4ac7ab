"""`infercalc dashboard`: serve the dashboard."""

import os
import socket
from pathlib import Path
from typing import Annotated

import typer

from infercalc import dashboard
from infercalc.cli import output
from infercalc.dashboard.access import TRUST_VARIABLE
from infercalc_intake.errors import InputError
from infercalc_intake.hosts import is_loopback

OPTIONS = {
    "server.headless": "true",
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": "false",
    "client.showErrorDetails": "none",
    "client.showErrorLinks": "false",
    "client.toolbarMode": "viewer",
    "logger.enableRich": "false",
    "runner.magicEnabled": "false",
    "runner.postScriptGC": "false",
    "theme.baseFontSize": "15",
    "theme.light.primaryColor": "#0072B2",
    "theme.dark.primaryColor": "#2F8FCB",
}
_EVERY_ADDRESS = ("0.0.0.0", "::")

PortFlag = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
HostFlag = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all of them.")]
TrustFlag = Annotated[
    bool,
    typer.Option(
        "--trust-visitors",
        help="Let visitors from other machines read this one's files, run measurements on it, "
        "and use its stored data. There is no login.",
    ),
]


def command(port: PortFlag = 8501, host: HostFlag = "127.0.0.1", trust: TrustFlag = False) -> None:
    """Size, plan, compare and measure in a browser."""
    _check_free(host, port)
    if trust:
        os.environ[TRUST_VARIABLE] = "1"
    if not is_loopback(host) and os.environ.get(TRUST_VARIABLE) == "1":
        output.warn("Anyone who reaches this port can use this machine's files and stored data.")
    elif not is_loopback(host):
        output.note("Visitors get no server files, measurements or stored data (--trust-visitors).")
    from streamlit.web.cli import main as streamlit

    options = OPTIONS | {
        "server.address": host,
        "server.port": str(port),
        # Without a name to print, Streamlit asks a web service for this machine's address.
        "browser.serverAddress": "localhost" if host in _EVERY_ADDRESS else host,
    }
    script = Path(dashboard.__file__).with_name("script.py")
    flags = [f"--{name}={value}" for name, value in options.items()]
    streamlit(["run", str(script), *flags], prog_name="streamlit")


def _check_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if not host.strip():
            raise ValueError
        socket.create_server((host, port), family=family).close()
    except (ValueError, TypeError):
        raise InputError(f"host: {host[:80]!r} is not an address.") from None
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {host[:80]} port {port}: {reason}. Give another --port or --host."
        ) from None
