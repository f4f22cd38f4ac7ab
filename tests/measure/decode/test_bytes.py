# ruff: noqa: E402
"""A decode step reads the bytes that MBU counts, shown by adding up its operators' inputs."""

import math
from contextlib import nullcontext

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from torch._inductor.compile_fx import compile_fx
from torch._inductor.dependencies import MemoryDep
from torch._inductor.virtualized import V
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import infercalc
from infercalc_measure.decode import attention, experts, steps, weights
from infercalc_measure.decode.device import open_device

aten = torch.ops.aten
SHAPE = {
    "hidden_size": 512,
    "intermediate_size": 512,
    "num_attention_heads": 8,
    "vocab_size": 1024,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": False,
}
KINDS = {
    "grouped queries": {},
    "windowed": {"model_type": "mistral", "sliding_window": 512},
    "experts": {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2},
}
OWN_OPERATORS = {
    torch.ops.infercalc.attend: attention.attend,
    torch.ops.infercalc.grouped_linear: experts.grouped_linear,
}
BATCH, PROMPT, OUTPUT = 4, 768, 512  # the cache is from a quarter to a half of the bytes
COUNTED_STEPS = 16


class BytesRead(TorchDispatchMode):
    """A view reads nothing, a lookup what it returns, and a write into a cache what it writes."""

    total = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "infercalc":
            with self:
                return OWN_OPERATORS[operator.overloadpacket](*args)
        result = operator(*args, **(kwargs or {}))
        name, read = operator.overloadpacket, (args, kwargs)
        if name in (aten.embedding, aten.index):
            read = result
        elif name in (aten.index_copy_, aten.index_put_, aten.new_empty):
            read = args[1:]
        elif operator.is_view and result_shares_memory(result, args[0]):
            read = ()
        self.total += sum(each.nbytes for each in tree_leaves(read) if torch.is_tensor(each))
        return result


def result_shares_memory(result, source):
    return (
        tree_leaves(result)[0].untyped_storage().data_ptr() == source.untyped_storage().data_ptr()
    )


def counting_backend(counter):
    """Inductor as it is. The kernels that it generates read one value each time round a loop."""
    generated = []

    def tally(nodes):
        generated.extend(
            int(math.prod(read.size)) * V.graph.get_dtype(read.name).itemsize
            for node in nodes
            if not node.is_extern()
            for read in node.read_writes.reads
            if isinstance(read, MemoryDep)
        )
        return nodes

    def backend(graph, inputs):
        with torch._inductor.config.patch(_post_fusion_custom_pass=tally, fx_graph_cache=False):
            compiled = compile_fx(graph, inputs)
        assert generated

        def run(*arguments):
            counter.total += sum(generated)
            with counter:
                return compiled(*arguments)

        return run

    return backend


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_a_step_reads_what_mbu_counts(tiny, monkeypatch, kind, graphs):
    config, counter = tiny(**SHAPE, **KINDS[kind]), BytesRead()
    monkeypatch.setattr(steps, "COMPILE_BACKEND", counting_backend(counter))
    model = weights.random_model(weights.text_config(str(config)), "fp32", open_device("cpu"))
    decoder = steps.open_decoder(model, PROMPT + OUTPUT, graphs)
    mid_output = PROMPT + (OUTPUT - COUNTED_STEPS) // 2
    seeded = torch.Generator().manual_seed(0)
    tokens = steps.sample(
        decoder.prefill(torch.randint(1024, (BATCH, mid_output), generator=seeded))
    )
    with nullcontext() if graphs else counter:
        for _ in range(COUNTED_STEPS):
            tokens = steps.sample(decoder.step(tokens))

    load = {"concurrency": BATCH, "input_tokens": PROMPT, "output_tokens": OUTPUT}
    wide = {"weight_dtype": "fp32", "kv_dtype": "fp32"}
    row = infercalc.estimate(config, "h100-sxm", engine="transformers", **load, **wide)
    counted = row["decode_bytes"]
    print(f"{kind}: read ÷ counted = {counter.total / COUNTED_STEPS / counted:.3f}")
    assert counter.total / COUNTED_STEPS == pytest.approx(counted, rel=0.1)
