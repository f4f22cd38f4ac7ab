"""Parameters of vision and audio towers, with the projectors that join them to the decoder."""

from collections.abc import Callable

from infercalc_calc.model.config.families import Family
from infercalc_calc.model.config.fields import Fields
from infercalc_calc.model.parts import Role, Weights
from infercalc_calc.model.vision import Vision
from infercalc_intake.errors import InputError

_TOWER_NAMES = {
    "hidden_size": "embed_dim vt_hidden_size hidden_size d_model width",
    "num_hidden_layers": "num_hidden_layers depth vt_num_hidden_layers encoder_layers layers "
    "num_layers num_blocks conf_num_hidden_layers",
    "intermediate_size": "intermediate_size vt_intermediate_size encoder_ffn_dim mlp_dim",
}


def _linear(inputs: int, outputs: int) -> int:
    return (inputs + 1) * outputs


def _feed_forward(tower: Fields) -> tuple[int, bool]:
    """Its width, and whether it is gated."""
    width = tower.need("hidden_size")
    inner = tower.size("intermediate_size") or int(width * tower.ratio("mlp_ratio", 4))
    if tower.flag("inner_is_output"):
        inner = tower.need("out_hidden_size")
    return inner, tower.flag("gated_mlp", "silu" in str(tower.get("hidden_act")))


def _encoder(tower: Fields) -> int:
    """A stack of transformer layers, with the table of patches in front of it."""
    width = tower.need("hidden_size")
    inner, gated = _feed_forward(tower)
    matrices = 4 * width * width + (2 + gated) * width * inner
    biases = (5 * width + (1 + gated) * inner) * tower.flag("linear_bias", True)
    norms = tower.size("norm_vectors", 4) * width
    patch = 3 * tower.size("patch_size", 14) ** 2 * tower.size("temporal_patch_size", 1)
    return tower.need("num_hidden_layers") * (matrices + biases + norms) + patch * width


def _positions(tower: Fields) -> int:
    grid = (tower.size("image_size") // tower.size("patch_size", 14)) ** 2
    return tower.size("num_position_embeddings", grid) * tower.need("hidden_size")


def _merged(tower: Fields) -> int:
    """Width of the neighbouring patches that become one token."""
    return tower.need("hidden_size") * tower.size("spatial_merge_size", 2) ** 2


def _plain(tower: Fields, hidden: int) -> int:
    """LLaVA's: learned positions, and a projector of two layers."""
    width = tower.need("hidden_size")
    return _positions(tower) + 3 * width + _linear(width, hidden) + _linear(hidden, hidden)


def _gemma3(tower: Fields, hidden: int) -> int:
    return _positions(tower) + tower.need("hidden_size") * (4 + hidden)


def _gemma4(tower: Fields, hidden: int) -> int:
    width = tower.need("hidden_size")
    head_norms = 2 * tower.size("head_dim") * tower.need("num_hidden_layers")
    return width * (2 * tower.size("position_embedding_size") + hidden) + head_norms


def _pixtral(tower: Fields, hidden: int) -> int:
    width = tower.need("hidden_size")
    return width * (2 + _merged(tower) + hidden) + hidden * hidden


def _llama4(tower: Fields, hidden: int) -> int:
    inner, output = tower.need("projector_input_dim"), tower.need("projector_output_dim")
    adapter = tower.need("intermediate_size") * inner + output * output
    return _positions(tower) + 6 * tower.need("hidden_size") + adapter + output * hidden


def _qwen(tower: Fields, hidden: int) -> int:
    """A patch merger, and one more for each layer whose features the decoder also takes."""
    width, merged = tower.need("hidden_size"), _merged(tower)
    merger = _linear(merged, merged) + _linear(merged, hidden)
    deep = len(tower.items("deepstack_visual_indexes") or ()) * (merger + 2 * merged)
    table = tower.size("num_position_embeddings") * width
    return merger + deep + table + width * (3 if table else 1)


def _kimi(tower: Fields, hidden: int) -> int:
    width, merged = tower.need("hidden_size"), _merged(tower)
    table = tower.size("init_pos_emb_height") * tower.size("init_pos_emb_width") * width
    return table + 5 * width + _linear(merged, merged) + _linear(merged, hidden)


def _glm4v(tower: Fields, hidden: int) -> int:
    """A convolution that merges patches, then a gated projector."""
    projector = hidden * (hidden + 3 * tower.need("intermediate_size"))
    return _positions(tower) + _linear(_merged(tower), hidden) + projector


def _mllama(tower: Fields, hidden: int) -> int:
    """More layers over all tiles, and positions for every arrangement of tiles."""
    width = tower.need("hidden_size")
    layer = 4 * width * width + 2 * width * tower.need("intermediate_size")
    arrangements = len(tower.items("supported_aspect_ratios") or ()) + 1
    positions = _positions(tower) * (1 + arrangements * tower.size("max_num_tiles", 4))
    projector = _linear(tower.size("vision_output_dim"), hidden)
    return tower.size("num_global_layers") * layer + positions + projector


_AROUND: dict[str, Callable[[Fields, int], int]] = {
    "gemma3": _gemma3,
    "gemma4": _gemma4,
    "pixtral": _pixtral,
    "llama4": _llama4,
    "qwen": _qwen,
    "glm4v": _glm4v,
    "kimi": _kimi,
    "mllama": _mllama,
    "plain": _plain,
}


def read_towers(wrapper: Fields, hidden: int) -> list[Weights]:
    """Exact for the families with a `tower` record; otherwise an estimate, with a warning."""
    found = []
    for key in ("vision_config", "audio_config", "vision_encoder_config", "audio_encoder_config"):
        if not (section := wrapper.section(key)):
            continue
        defaults = wrapper.family.defaults.get("tower", {}) if key == "vision_config" else {}
        tower = Fields(section, Family(defaults, names=_TOWER_NAMES))
        around = _AROUND[defaults.get("around", "plain")]
        try:
            found.append(Weights(Role.VISION, _encoder(tower) + around(tower, hidden)))
        except InputError:
            wrapper.unknown(f"{key} is not understood; its weights are left out.")
            continue
        if not defaults:
            wrapper.warn(f"{key} is of an unfamiliar kind; its weights are an estimate.")
    return found


def read_vision(wrapper: Fields) -> Vision | None:
    """The encoder of a family whose processor is known."""
    defaults = wrapper.family.defaults.get("tower", {})
    if "processor" not in defaults or not (section := wrapper.section("vision_config")):
        return None
    tower = Fields(section, Family(defaults, names=_TOWER_NAMES))
    try:
        layers = tower.need("num_hidden_layers")
        return Vision(
            defaults["processor"],
            layers,
            tower.need("hidden_size"),
            *_feed_forward(tower),
            patch_size=tower.size("patch_size", 14),
            merge=tower.size("spatial_merge_size", 2),
            tile_size=tower.size("image_size", 448),
            global_layers=len(tower.items("fullatt_block_indexes") or ()) or layers,
        )
    except InputError:  # `read_towers` has said so
        return None
