"""llama.cpp's memory and launch command, against the real llama-server."""

import re
import shlex
import shutil
import socket
import subprocess
import threading

import gguf
import numpy as np
import pytest

import infercalc
from benchmarks import smollm2_gguf

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on PATH")
MIB, WIDTH, VOCAB = 2**20, 256, 8000


def log_until(command, last):
    """The server's log, up to the first line that matches."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    words = [*shlex.split(command), *f"--host 127.0.0.1 --port {port} -t 1 -lv 4 -fit off".split()]
    lines = []
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        deadline = threading.Timer(smollm2_gguf.START_WITHIN_S, server.kill)
        deadline.start()
        for line in server.stdout:
            lines.append(line.decode(errors="replace"))
            if re.search(last, lines[-1]):
                break
        deadline.cancel()
        server.kill()
    assert re.search(last, lines[-1]), "".join(lines[-15:])
    return "".join(lines)


def logged_mib(log, buffers):
    return sum(map(float, re.findall(rf"(?:{buffers}) buffer size = +([\d.]+) MiB", log)))


def test_it_starts_from_a_planned_command_with_the_planned_memory():
    pytest.importorskip("torch")
    try:
        path = smollm2_gguf.build()
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    ask = {"rate": 0.5, "input_tokens": 200, "output_tokens": 50, "max_model_len": 900}
    (plan,) = infercalc.plan(str(path), hardware="m4", usd_per_device_hour=1, **ask)
    log = log_until(plan["launch_command"], "server is listening")
    read = infercalc.estimate(command=plan["launch_command"], hardware="m4")
    cache = plan["max_num_seqs"] * read["sequence_bytes_per_device"]
    assert cache / MIB == pytest.approx(logged_mib(log, "KV"), abs=0.01)
    assert read["weight_bytes_per_device"] / MIB == pytest.approx(
        logged_mib(log, "model"), rel=0.01
    )
    assert read["activation_bytes_per_device"] / MIB == pytest.approx(
        logged_mib(log, "compute"), rel=0.1
    )


WINDOWED = (
    "gemma3",
    {"feed_forward_length": WIDTH, "attention.head_count": 4, "attention.head_count_kv": 2}
    | {"attention.key_length": 64, "attention.value_length": 64, "attention.sliding_window": 1024},
    dict.fromkeys(("attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm"), (WIDTH,))
    | dict.fromkeys(("attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"), (WIDTH, WIDTH))
    | dict.fromkeys(("attn_k", "attn_v"), (128, WIDTH))
    | dict.fromkeys(("attn_q_norm", "attn_k_norm"), (64,)),
)
RECURRENT = (
    "mamba",
    {"feed_forward_length": 0, "attention.head_count": 0, "ssm.conv_kernel": 4}
    | {"ssm.inner_size": 512, "ssm.state_size": 16, "ssm.time_step_rank": 16},
    {"attn_norm": (WIDTH,), "ssm_in": (1024, WIDTH), "ssm_out": (WIDTH, 512), "ssm_x": (48, 512)}
    | {"ssm_conv1d": (512, 4), "ssm_conv1d.bias": (512,), "ssm_dt": (512, 16)}
    | {"ssm_dt.bias": (512,), "ssm_a.": (512, 16), "ssm_d.": (512,)},
)


def write_model(path, architecture, keys, layer):
    """Six layers of zeros, and no tokenizer: enough for the server to allocate its memory."""
    writer = gguf.GGUFWriter(path, architecture)
    sizes = {
        "block_count": 6,
        "embedding_length": WIDTH,
        "context_length": 8192,
        "vocab_size": VOCAB,
    }
    for key, value in (sizes | keys).items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("none")
    shapes = {"token_embd.weight": (VOCAB, WIDTH), "output_norm.weight": (WIDTH,)}
    for number in range(6):
        for name, shape in layer.items():
            shapes[f"blk.{number}.{name.rstrip('.') if '.' in name else name + '.weight'}"] = shape
    for name, shape in shapes.items():
        writer.add_tensor(name, np.zeros(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize(
    ("model", "slots", "flags"),
    [
        (WINDOWED, 3, "-c 9000"),
        (WINDOWED, 2, "-c 1400 -ctk q8_0 -ctv q8_0"),
        (RECURRENT, 40, "-c 10240"),
    ],
)
def test_windows_and_states_take_what_the_server_allocates(tmp_path, model, slots, flags):
    write_model(tmp_path / "tiny.gguf", *model)
    command = f"llama-server -m {tmp_path}/tiny.gguf -np {slots} {flags}"
    cache = slots * infercalc.estimate(command=command, hardware="m4")["sequence_bytes_per_device"]
    log = log_until(command, "compute buffer size")
    assert cache / MIB == pytest.approx(logged_mib(log, "KV|RS"), abs=0.02)
