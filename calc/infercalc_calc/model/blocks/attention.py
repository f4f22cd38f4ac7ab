"""Mixers whose cache grows with length: plain, latent and compressed attention."""

from dataclasses import dataclass, replace

from infercalc_calc.model.blocks.base import Stateless, vectors
from infercalc_calc.model.parts import Cache, Role, State, Weights

ENTRY_ROTARY = 64  # values of a compressed entry that carry its position
ENTRY_EXTRA = ENTRY_ROTARY + 8  # bytes, in an 8-bit cache: those stay in 16 bits, and the scales


@dataclass(frozen=True)
class Indexer:
    """Scores every cached key cheaply, so that attention reads only the best `top_k`."""

    query_heads: int
    head_dim: int
    top_k: int
    tokens_per_key: int = 1
    stored: bool = True  # False where the layer reuses an earlier layer's choice

    def weights(self, hidden: int, query_input: int) -> tuple[Weights, ...]:
        if not self.stored:
            return ()
        queries = query_input * self.query_heads * self.head_dim
        return (
            Weights(Role.MIXER, queries, 1, "self_attn.indexer.wq_b"),
            Weights(Role.MIXER, hidden * self.head_dim, 1, "self_attn.indexer.wk"),
            vectors(hidden * self.query_heads + 2 * self.head_dim),
        )

    @property
    def caches(self) -> tuple[Cache, ...]:
        values = self.head_dim / self.tokens_per_key
        flops = 2 * self.query_heads * values
        scale = 4 / self.tokens_per_key
        keys = Cache(values, 1, flops, flops, indexer=True, extra_8_bit_bytes=scale)
        return (keys,) if self.stored else ()


@dataclass(frozen=True)
class Attention(Stateless):
    """Multi-head, grouped-query or multi-query attention, over everything or a window."""

    query_heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    window: int | None = None
    qkv_bias: bool = False
    output_bias: bool = False
    gate_width: int = 0  # outputs of the projection that gates the result
    small_params: int = 0  # query and key norms, sinks
    norm_spans_heads: bool = False  # so ranks must exchange sums before they can attend
    keys_are_values: bool = False  # no value projection, though both are still cached
    stored: bool = True  # False where the layer reads an earlier layer's keys and values
    indexer: Indexer | None = None
    cross: bool = False  # attends to images, so text adds nothing to its cache
    query_rank: int = 0  # where set, queries pass through a matrix this narrow
    conv_values: int = 0  # of short convolutions around attention: channels × kernel width

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        queries = self.query_heads * self.head_dim + self.gate_width
        keys = self.kv_heads * self.head_dim * self.stored
        values = 0 if self.keys_are_values else self.kv_heads * self.value_dim * self.stored
        output = self.query_heads * self.value_dim
        biases = (queries + keys + values) * self.qkv_bias + hidden * self.output_bias
        return (
            Weights(Role.MIXER, hidden * self.query_rank, 1, "self_attn.q_proj"),
            Weights(Role.MIXER, (self.query_rank or hidden) * queries, module="self_attn.q_proj"),
            Weights(Role.MIXER, hidden * keys, self.kv_heads, "self_attn.k_proj"),
            Weights(Role.MIXER, hidden * values, self.kv_heads, "self_attn.v_proj"),
            Weights(Role.MIXER, output * hidden, module="self_attn.o_proj"),
            vectors(biases + self.small_params + self.query_rank + self.conv_values),
            *(self.indexer.weights(hidden, hidden) if self.indexer else ()),
        )

    @property
    def heads(self) -> tuple[int, int]:
        return self.query_heads, self.kv_heads

    @property
    def caches(self) -> tuple[Cache, ...]:
        if self.cross:
            return ()
        pair = self.head_dim + self.value_dim
        flops = 2 * self.query_heads * pair
        span = self.indexer.top_k if self.indexer else None
        cache = Cache(
            self.kv_heads * pair, self.kv_heads, flops, flops, self.window, span, self.stored
        )
        return (cache, *(self.indexer.caches if self.indexer else ()))

    @property
    def states(self) -> tuple[State, ...]:
        return (State(self.conv_values, None),) if self.conv_values else ()

    @property
    def width(self) -> int:
        pair = self.head_dim + self.value_dim
        return self.query_heads * self.head_dim + self.gate_width + self.kv_heads * pair


@dataclass(frozen=True)
class LatentAttention(Stateless):
    """Multi-head latent attention (DeepSeek-V2, arXiv:2405.04434): one latent a token is cached.

    Decode absorbs the up-projections and attends to the latent; prefill expands it to heads,
    unless an indexer picks the tokens.
    """

    query_heads: int
    query_rank: int  # 0: queries are projected directly
    kv_rank: int
    nope_dim: int
    rope_dim: int
    value_dim: int
    window: int | None = None
    gate_width: int = 0
    indexer: Indexer | None = None
    expanded_cache: bool = False  # every head's keys and values are cached instead

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        query_input = self.query_rank or hidden
        queries = query_input * self.query_heads * (self.nope_dim + self.rope_dim)
        down = hidden * (self.kv_rank + self.rope_dim)
        up = self.kv_rank * self.query_heads * (self.nope_dim + self.value_dim)
        output = self.query_heads * self.value_dim + self.gate_width
        query_module = "self_attn.q_b_proj" if self.query_rank else "self_attn.q_proj"
        return (
            Weights(Role.MIXER, hidden * self.query_rank, 1, "self_attn.q_a_proj"),
            Weights(Role.MIXER, queries, module=query_module),
            Weights(Role.MIXER, down, 1, "self_attn.kv_a_proj_with_mqa"),
            Weights(Role.MIXER, up, module="self_attn.kv_b_proj"),
            Weights(Role.MIXER, output * hidden, module="self_attn.o_proj"),
            vectors(self.query_rank + self.kv_rank),
            *(self.indexer.weights(hidden, query_input) if self.indexer else ()),
        )

    @property
    def heads(self) -> tuple[int, int]:
        return self.query_heads, 1

    @property
    def caches(self) -> tuple[Cache, ...]:
        latent = self.kv_rank + self.rope_dim
        absorbed = 2 * self.query_heads * (latent + self.kv_rank)
        expanded = 2 * self.query_heads * (self.nope_dim + self.rope_dim + self.value_dim)
        span = self.indexer.top_k if self.indexer else None
        cache = Cache(latent, 1, absorbed, expanded, self.window, span)
        if self.expanded_cache:
            cache = Cache(expanded // 2, self.query_heads, expanded, expanded, self.window)
        elif self.indexer:
            extra = self.rope_dim + 4 * self.kv_rank / 128
            cache = replace(cache, prefill_flops=absorbed, extra_8_bit_bytes=extra)
        return (cache, *(self.indexer.caches if self.indexer else ()))

    @property
    def width(self) -> int:
        return self.query_heads * (2 * (self.nope_dim + self.rope_dim) + self.value_dim)


@dataclass(frozen=True)
class CompressedAttention(Stateless):
    """DeepSeek-V4's attention: a short window, and one entry for every `ratio` tokens before it.

    One tensor serves as key and value. Layers with an indexer compress overlapping groups.
    """

    query_heads: int
    head_dim: int
    query_rank: int
    output_groups: int
    output_rank: int
    window: int
    ratio: int  # 0: the window alone
    indexer: Indexer | None = None

    @property
    def _compressed_dims(self) -> int:
        """Width of all that is compressed: the entry, and the indexer's key."""
        return (self.head_dim + (self.indexer.head_dim if self.indexer else 0)) * bool(self.ratio)

    @property
    def _overlap(self) -> int:
        return 2 if self.indexer else 1

    def weights(self, hidden: int) -> tuple[Weights, ...]:
        output = self.output_groups * self.output_rank
        compressor = (2 * hidden + self.ratio) * self._overlap * self._compressed_dims
        norms = self.query_rank + self.head_dim + self._compressed_dims
        index_heads = self.indexer.query_heads if self.indexer else 0
        index_queries = index_heads * self.indexer.head_dim if self.indexer else 0
        return (
            Weights(Role.MIXER, hidden * self.query_rank, 1, "self_attn.q_a_proj"),
            Weights(Role.MIXER, self.query_rank * self.width, module="self_attn.q_b_proj"),
            Weights(Role.MIXER, hidden * self.head_dim, 1, "self_attn.kv_proj"),
            Weights(Role.MIXER, self.width * self.output_rank, module="self_attn.o_a_proj"),
            Weights(Role.MIXER, output * hidden, module="self_attn.o_b_proj"),
            Weights(Role.MIXER, compressor, 1, "self_attn.compressor"),
            Weights(Role.MIXER, self.query_rank * index_queries, 1, "self_attn.indexer.wq_b"),
            vectors(norms + self.query_heads + hidden * index_heads),
        )

    @property
    def heads(self) -> tuple[int, int]:
        return self.query_heads, 1

    @property
    def caches(self) -> tuple[Cache, ...]:
        flops = 4 * self.width
        recent = Cache(self.head_dim, 1, flops, flops, self.window, extra_8_bit_bytes=ENTRY_EXTRA)
        if not self.ratio:
            return (recent,)
        span = self.indexer.top_k * self.ratio if self.indexer else None
        share = 1 / self.ratio
        distant = Cache(self.head_dim * share, 1, flops * share, flops * share, span=span)
        distant = replace(distant, extra_8_bit_bytes=ENTRY_EXTRA * share)
        return (recent, distant, *(self.indexer.caches if self.indexer else ()))

    @property
    def state_bytes_per_token(self) -> int:
        """Where an engine pages the state like a window."""
        return 4 * 2 * self._overlap * self._compressed_dims

    @property
    def states(self) -> tuple[State, ...]:
        """Values and gates of the groups that are not yet compressed, in 32 bits."""
        values = 2 * self.ratio * self._overlap**2 * self._compressed_dims
        return (State(values, 4, 1),) if values else ()

    @property
    def width(self) -> int:
        return self.query_heads * self.head_dim
