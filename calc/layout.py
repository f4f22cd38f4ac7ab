"""How one replica is spread over devices."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """Parallel degrees of one replica, which takes tp × pp × dp devices.

    `dp` groups of `tp` ranks each run attention on their own requests, and share the routed
    experts. `ep` deals whole experts over those tp × dp ranks; ranks that remain split each
    expert's matrices. `cp` splits the cache along the sequence over ranks that would otherwise
    hold copies of it. Neither `ep` nor `cp` adds devices.
    """

    tp: int = 1
    pp: int = 1
    ep: int = 1
    dp: int = 1
    cp: int = 1

    @property
    def devices(self) -> int:
        return self.tp * self.pp * self.dp
