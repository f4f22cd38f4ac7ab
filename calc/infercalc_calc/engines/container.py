"""What an engine needs to run in a container, beside its usual command."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

LEADER, RANK = "$(LWS_LEADER_ADDRESS)", "$(LWS_WORKER_INDEX)"
"""As a LeaderWorkerSet tells them to each pod. The leader's rank is 0."""
DRAIN_S = 120  # for running requests to end


class Member(NamedTuple):
    """One of the pods of a replica."""

    nodes: int = 1
    is_leader: bool = True


class Container(NamedTuple):
    image: str
    port: int
    flags: Sequence[str]
    ready_path: str
    health_timeout_s: int
    in_flight_metrics: tuple[str, ...]  # the requests that run, and those that wait
    environment: Mapping[str, str] = {}
    own_address_variable: str | None = None  # that must hold the pod's IP address
    rank_multiple: tuple[str, int] | None = None  # a flag whose value is the rank times a number


class Router(NamedTuple):
    """What stands before a prefill and a decode pool. `--prefill URL` and `--decode URL` follow."""

    package: str
    command: Sequence[str]
