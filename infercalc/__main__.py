"""The `infercalc` process, and `python -m infercalc`: how it meets Ctrl-C and closed pipes."""

import gc
import io
import signal
import sys
from typing import Any, TextIO


class _Pipe(io.FileIO):
    """Output whose reader may leave early, as `head` does. The command then finishes unheard."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _outlasting_its_reader(stream: TextIO) -> TextIO:
    if stream.seekable() or stream.isatty():
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)


def run() -> None:
    """While modules load there is nothing to tidy, so Ctrl-C simply ends the process."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.stdout, sys.stderr = map(_outlasting_its_reader, (sys.stdout, sys.stderr))
    gc.disable()  # loading makes many objects, and no garbage
    from infercalc.cli import main

    def loaded() -> None:
        gc.freeze()
        gc.enable()
        signal.signal(signal.SIGINT, handler)

    main(on_loaded=loaded)


if __name__ == "__main__":
    run()
