"""SmolLM2-135M-Instruct as a GGUF file, and a llama-server that serves it on loopback.

    python benchmarks/smollm2_gguf.py

prints the path of the Q8_0 file (145 MB). It is built once, in the user's cache folder, from the
Hugging Face checkpoint. Needs llama.cpp's `llama-quantize` on PATH, and torch.
"""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import httpx
import platformdirs
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
START_WITHIN_S = 120


def checkpoint() -> Path:
    """The folder of the Hugging Face checkpoint, downloaded if need be."""
    paths = [Path(hf_hub_download(REPOSITORY, name)) for name in FILES]
    return paths[0].parent


def build() -> Path:
    """The path of the GGUF file, which is made if it is not there."""
    target = platformdirs.user_cache_path("infercalc", appauthor=False) / "smollm2-135m-q8_0.gguf"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            wide, narrow = Path(folder, "f16.gguf"), Path(folder, "q8_0.gguf")
            _convert(checkpoint(), wide)
            subprocess.run(
                ["llama-quantize", wide, narrow, "Q8_0"], check=True, capture_output=True
            )
            narrow.replace(target)
    return target


@contextmanager
def serve(slots: int = 2, slot_tokens: int = 1024, threads: int = 1) -> Iterator[str]:
    """Run llama-server on a free port for as long as the block lasts, and give its URL."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c {slots * slot_tokens} -np {slots} -t {threads}"
    command = ["llama-server", "-m", str(build()), "-a", "smollm2", "--metrics", *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _await_health(url := f"http://127.0.0.1:{port}", server)
            yield url
        finally:
            server.kill()


def _await_health(url: str, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_WITHIN_S
    while server.poll() is None and time.monotonic() < deadline:
        try:
            if httpx.get(f"{url}/health", trust_env=False).is_success:
                return
        except httpx.TransportError:
            pass
        time.sleep(0.1)
    raise RuntimeError("llama-server did not start")


def _convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text("utf-8"))
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name("SmolLM2-135M-Instruct")
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config)
    _add_tensors(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    ids = range(len(vocabulary))
    writer.add_token_types([kinds.CONTROL if n in special else kinds.NORMAL for n in ids])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads((folder / "tokenizer_config.json").read_text("utf-8"))
    writer.add_chat_template(settings["chat_template"])


def _add_tensors(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    from safetensors.torch import load_file

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(folder / "model.safetensors").items():
        values = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # ggml rotates neighbouring rows of a head, and transformers the head's two halves.
            halves = values.reshape(-1, 2, head // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = values.astype("float16" if values.ndim > 1 else "float32")
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)


if __name__ == "__main__":
    print(build())
