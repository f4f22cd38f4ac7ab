"""The CPU time and memory that it takes to refuse small files that unpack to nothing useful.

    python benchmarks/refusal_speed.py

The target is 10 s and 700 MB for each. It needs a Unix system.
"""

import gzip
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

MOST_S, MOST_MB = 10, 700
MIB = 2**20
TRACE = ("plan", "--model", "Qwen/Qwen3-8B", "--trace")
IMPORT = ("import", "--model", "Qwen/Qwen3-8B", "--hardware", "l4")
ROWS = ("estimate", "--from")
HEADER = b"time_s,input_tokens,output_tokens,model,hardware\n"


def packed(piece: bytes, size: int, start: bytes = b"", end: bytes = b"") -> Callable[[], bytes]:
    """Gzip members may follow one another, so one MiB is packed once and repeated."""
    return lambda: (
        gzip.compress(start)
        + gzip.compress(piece * (MIB // len(piece))) * (size // MIB)
        + gzip.compress(end)
    )


def empty_workbook() -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "")
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            for _ in range(400):
                sheet.write(b"<row/>" * (MIB // 6))
    return file.getvalue()


def empty_parquet() -> bytes:
    import pyarrow as pa
    from pyarrow import parquet

    nothing = pa.table({name: pa.nulls(MIB, pa.int8()) for name in HEADER.decode().split(",")})
    with parquet.ParquetWriter(file := io.BytesIO(), nothing.schema) as writer:
        for _ in range(50):
            writer.write_table(nothing)
    return file.getvalue()


CASES = {
    "4 GiB of blank lines": packed(b"\n", 4096 * MIB),
    "480 MiB of lines that read {}": packed(b"{}\n", 480 * MIB),
    "A JSON list of 21 million {}": packed(b"{},", 61 * MIB, b"[", b"{}]"),
    "A row of 50 million commas": packed(b",", 48 * MIB, HEADER, b"\n"),
    '480 MiB of lines that read {"a":1}': packed(b'{"a":1}\n', 480 * MIB),
    'A JSON list of 60 million {"a":1}': packed(b'{"a":1},', 480 * MIB, b"[", b"{}]"),
    "A JSON list of 250 million zeros": packed(b"0,", 480 * MIB, b"[{},", b"0]"),
    "1 GiB of comments under a header": packed(b"# a\n", 1024 * MIB, HEADER),
    "1 GiB of lines of one letter": packed(b"a\n", 1024 * MIB),
    "A workbook of 70 million empty rows": empty_workbook,
    "Parquet with 50 million empty rows": empty_parquet,
}


def refuse(command: tuple[str, ...], file: Path) -> tuple[int, float, float]:
    """The exit status, the seconds of CPU and the peak MB."""
    words = [sys.executable, "-m", "infercalc", *command, str(file)]
    home = {"INFERCALC_HOME": str(file.with_name("home"))}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, env=os.environ | home, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


if __name__ == "__main__":
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, make in CASES.items():
            (file := Path(folder, "input")).write_bytes(make())
            for command in (TRACE, IMPORT, ROWS):
                status, seconds, mb = refuse(command, file)
                is_met = status == 2 and seconds <= MOST_S and mb <= MOST_MB
                missed |= not is_met
                figures = f"{seconds:5.1f} s {mb:5.0f} MB{'' if is_met else '  MISSED'}"
                print(f"{name:38} {command[0]:9} exit {status} {figures}", flush=True)
    sys.exit(missed)
