import json
import math
import struct

import numpy as np
import pytest
from hypothesis import strategies as st

from infercalc_calc.model import sizes
from infercalc_calc.model.precision import WIDE

TINY = {
    "model_type": "llama",
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
    "torch_dtype": "bfloat16",
}
TINY_LAYER = {
    "self_attn.q_proj": (256, 256),
    "self_attn.k_proj": (128, 256),
    "self_attn.v_proj": (128, 256),
    "self_attn.o_proj": (256, 256),
    "mlp.gate_proj": (512, 256),
    "mlp.up_proj": (512, 256),
    "mlp.down_proj": (256, 512),
    "input_layernorm": (256,),
    "post_attention_layernorm": (256,),
}


@pytest.fixture
def tiny():
    """A Llama of 1,692,928 parameters, of which 1,179,648 are in the layers' matrices."""
    return dict(TINY)


@pytest.fixture
def tiny_shapes():
    shapes = {"model.embed_tokens": (1000, 256), "model.norm": (256,), "lm_head": (1000, 256)}
    shapes |= {f"model.layers.{i}.{k}": shape for i in range(2) for k, shape in TINY_LAYER.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


@pytest.fixture(scope="session")
def kv():
    """Bytes of one sequence's cache at 16 bits."""
    return lambda model, tokens: sizes.kv_bytes(model.architecture, WIDE["bf16"], tokens)


@pytest.fixture(scope="session")
def write_safetensors():
    """Write a header alone, of {name: (dtype, shape)}, and return the bytes that it declares."""

    def write(path, tensors):
        header, offset = {"__metadata__": {"format": "pt"}}, 0
        for name, (dtype, shape) in tensors.items():
            size = math.prod(shape) * {"BF16": 2, "F16": 2, "F32": 4, "I32": 4, "F8_E4M3": 1}[dtype]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, offset + size]}
            offset += size
        text = json.dumps(header).encode()
        path.write_bytes(struct.pack("<Q", len(text)) + text)
        return offset

    return write


@pytest.fixture(scope="session")
def write_gguf():
    """Write zeros of these shapes with the gguf package: matrices as Q8_0, the rest as F32."""
    import gguf

    def write(path, architecture, keys, shapes, **options):
        writer = gguf.GGUFWriter(path, architecture, **options)
        for key, value in keys.items():
            add = writer.add_array if isinstance(value, list) else writer.add_uint32
            add(f"{architecture}.{key}", value)
        writer.add_token_list([f"t{number}" for number in range(5000)])
        for name, shape in shapes.items():
            zeros = np.zeros(shape, np.float32)
            if len(shape) > 1 and shape[-1] % 32 == 0:
                kind = gguf.GGMLQuantizationType.Q8_0
                writer.add_tensor(name, gguf.quantize(zeros, kind), raw_dtype=kind)
            else:
                writer.add_tensor(name, zeros)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    return write


@pytest.fixture(scope="session")
def junk():
    """Any JSON value, leaning to those that break arithmetic."""
    numbers = st.sampled_from([0, 1, -1, 2, 3, 7, 10**9, 10**12, 10**400, 0.5, math.nan, math.inf])
    leaves = st.none() | st.booleans() | numbers | st.text(max_size=4)
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
        ),
        max_leaves=4,
    )


@pytest.fixture(scope="session")
def damage():
    """Draw a copy of some bytes with a few overwritten, and perhaps the end cut off."""

    def draw(data, original):
        edited = bytearray(original)
        for _ in range(data.draw(st.integers(1, 4))):
            edited[data.draw(st.integers(0, len(edited) - 1))] = data.draw(st.integers(0, 255))
        return bytes(edited[: data.draw(st.none() | st.integers(0, len(edited)))])

    return draw
