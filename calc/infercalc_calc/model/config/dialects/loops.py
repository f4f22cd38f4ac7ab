"""Dialects of families that run layers more than once. `loop` is [start, end, passes]."""

from infercalc_calc.model.config.fields import Fields, Restated, Rule
from infercalc_calc.model.config.schedule import layer_count, stated_types


def _dory(fields: Fields) -> Restated:
    """Configs may count attention and feed-forward as a layer each."""
    types = stated_types(fields)
    halves = 2 if "mlp" in types else 1
    layers = layer_count(fields) // halves
    start, last = fields.size("n_input_layers") // halves, fields.size("n_output_layers") // halves
    fields.read.add("n_recurrent_layers")
    own_caches = fields.text("recurrent_kv_cache_mode") == "per_loop"
    return {
        "num_hidden_layers": layers,
        "layer_types": types[::halves],
        "loop": [start, max(layers - last, 0), fields.size("n_recurrent_loops", 1)],
        "loop_shares_kv": not own_caches,
    }


def _hrm(fields: Fields) -> Restated:
    """Two stacks of one shape, run in nested cycles."""
    stack = fields.size("num_layers_per_stack") or layer_count(fields)
    runs = fields.need("H_cycles") * (fields.need("L_cycles") + 1)
    return {"num_hidden_layers": 2 * stack, "loop": [0, stack, runs - 1]}


def _ouro(fields: Fields) -> Restated:
    return {"loop": [0, layer_count(fields), fields.size("total_ut_steps", 4)]}


RULES: dict[str, Rule] = {"dory": _dory, "hrm": _hrm, "ouro": _ouro}
