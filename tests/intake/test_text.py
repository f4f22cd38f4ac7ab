import contextlib
import gzip
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infercalc_intake.errors import InputError
from infercalc_intake.text import (
    read_json,
    read_json_lines,
    read_lines,
    read_text,
)
from infercalc_intake.writing import write_atomically

TEXT = "name,price\ncafé,€2\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(encoding, ending):
    assert read_text(TEXT.replace("\n", ending).encode(encoding), "f") == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("place", [2**18 - 1, 2**18, 3_000_000])
def test_a_lone_accent_late_in_a_file_or_across_two_blocks(encoding, place):
    text = ("1,2\n" * 10**6)[:place] + "é\n3,4\n"
    assert read_text(text.encode(encoding), "f") == text


def test_a_short_windows_file_is_not_taken_for_utf_16():
    assert read_text(b"time,in,out\n1,2,\x802", "f") == "time,in,out\n1,2,€2"


def test_a_change_of_encoding_late_in_a_file_is_refused():
    with pytest.raises(InputError, match="mixes encodings"):
        read_text(TEXT.encode() + b"1,2\n" * 10**5 + TEXT.encode("cp1252"), "f")


def test_an_estimate_from_a_preset_does_not_load_the_detector():
    code = "import infercalc, sys; infercalc.estimate('qwen3-8b', 'l40s'); print(*sys.modules)"
    assert b"charset_normalizer" not in subprocess.check_output([sys.executable, "-c", code])


def test_gzip_is_unpacked_within_the_limit():
    assert read_text(gzip.compress(TEXT.encode()), "f") == TEXT
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_text(gzip.compress(b"a" * 2**21), "f", max_bytes=2**20)


def test_lines_survive_block_boundaries():
    lines = [f"{n},{'é' * (n % 50)}\n" for n in range(30_000)] + ["x" * 600_000]
    shares = []
    assert list(read_lines("".join(lines).encode(), "f", progress=shares.append)) == lines
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b'{\n"a": 1,}', "line 2"),
        (b"[" * 65 + b"]" * 65, "nested deeper"),
        (b"[" * 100_000, "nested deeper"),
        (b"1" * 5_000, "too many digits"),
        (b"PK\x03\x04abc", "Excel"),
        (b"ab\0\0", "not a text file"),
        (b'{"a": "b\0c"}', "not a text file"),
        (gzip.compress(b"{}")[:-4], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_explained(data, message):
    with pytest.raises(InputError, match=f"^config: .*{message}"):
        read_json(data, "config")


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            read_text(path, "f")


def test_json_lines_name_the_bad_line():
    assert list(read_json_lines(b'{"a": 1}\n\n[2]', "f")) == [{"a": 1}, [2]]
    with pytest.raises(InputError, match="line 3"):
        list(read_json_lines(b"1\n\n{", "f"))


def test_writing_replaces_the_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "new" / "file.txt"
    write_atomically(path, "one")
    write_atomically(path, "twö")
    assert path.read_text("utf-8") == "twö"
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(InputError, match="Cannot write"):
        write_atomically(path / "below", "x")


@given(st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", b"\xff\xfe\0\0", b'{"a":']), st.binary())
def test_any_bytes_give_a_value_or_our_error(start, rest):
    with contextlib.suppress(InputError):
        read_json(start + rest, "f")
