"""The model to time: a checkpoint, or random weights made from a config. No remote code runs."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import CONFIG_MAPPING, AutoConfig, AutoModelForCausalLM

from infercalc_calc.model.load import Origin, load_config, locate
from infercalc_intake.errors import InputError
from infercalc_measure.decode import ranks
from infercalc_measure.decode.device import DTYPES, Device, is_out_of_memory, reason

_UNEVEN_SPLIT = 1.2  # norms and routers are whole on every rank, but are small
_TRY_RANDOM = "--random-weights times the same shape from its config alone."


def checkpoint(spec: str) -> str | None:
    """The folder or Hub id that holds the weights; None for a config with none beside it."""
    found = locate(spec)
    if found.origin is Origin.GGUF:
        raise InputError(
            "model: a GGUF file runs under llama.cpp. Serve it and use `infercalc loadtest`, "
            "or `infercalc import` the output of llama-bench."
        )
    if found.origin in (Origin.PRESET, Origin.HUB):
        return found.name
    if found.origin is Origin.DIMENSIONS:
        return None
    path = Path(found.name)
    folder = path.parent if path.name == "config.json" else path
    has_weights = any(folder.glob("*.safetensors")) or any(folder.glob("pytorch_model*.bin"))
    return str(folder) if has_weights else None


def text_config(spec: str) -> Any:
    """The decoder's config, without any quantisation."""
    fields = copy.deepcopy(load_config(spec))
    fields.pop("quantization_config", None)
    if (family := str(fields.get("model_type"))) not in CONFIG_MAPPING:
        raise InputError(f"model: this version of transformers has no {family[:60]!r} models.")
    with _explained("transformers cannot read its config"):
        config = CONFIG_MAPPING[family].from_dict(fields).get_text_config(decoder=True)
    vars(config).pop("quantization_config", None)
    return config


def depth_pairs(config: Any) -> list[tuple[int, int]]:
    """Pairs of reduced depths with the full model's mix of layers, the deepest pair first."""
    layers, kinds = config.num_hidden_layers, getattr(config, "layer_types", None) or [None]
    period = next(n for n in range(1, len(kinds) + 1) if kinds[n:] == kinds[: len(kinds) - n])
    leading = getattr(config, "first_k_dense_replace", 0) or 0
    steps = dict.fromkeys(period * -(-wanted // period) for wanted in (4, 2, 1))
    pairs = [(leading + step, leading + 2 * step) for step in steps]
    return [pair for pair in pairs if pair[1] < layers]


def reduced(config: Any, depth: int) -> Any:
    """The config of the model's first `depth` layers."""
    shorter = copy.deepcopy(config)
    for name, value in vars(config).items():
        if isinstance(value, list) and len(value) == config.num_hidden_layers:
            setattr(shorter, name, value[:depth])
    shorter.num_hidden_layers = depth
    return shorter


def random_model(config: Any, dtype: str, device: Device) -> Any:
    """Built on the device, and under torchrun only each rank's own share."""
    sharded = ranks.world_size() > 1
    with _explained("transformers cannot build it"), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        with torch.device("meta") if sharded else device.handle:
            model = AutoModelForCausalLM.from_config(
                copy.deepcopy(config), dtype=DTYPES[dtype], trust_remote_code=False
            )
        if sharded:
            model = _sharded(model).to_empty(device=device.handle)
            for module in model.modules():
                vars(module).pop("_is_hf_initialized", None)
            model.initialize_weights()
            model.tie_weights()
    return model.eval()


def real_model(source: str, dtype: str, device: Device) -> Any:
    with _explained("its weights cannot be loaded", _TRY_RANDOM):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if getattr(config, "quantization_config", None):
            raise InputError(f"model: quantised checkpoints are not timed. {_TRY_RANDOM}")
        model, loading = AutoModelForCausalLM.from_pretrained(
            source, dtype=DTYPES[dtype], trust_remote_code=False, output_loading_info=True
        )
        if missing := sorted(loading["missing_keys"]):
            raise InputError(f"model: the checkpoint lacks {missing[0]}. {_TRY_RANDOM}")
        if ranks.world_size() > 1:
            model = _sharded(model)
            model.tie_weights()
    return model.to(device.handle).eval()


def _sharded(model: Any) -> Any:
    """Split by transformers' own plan, as `from_pretrained` does, but without accelerate."""
    from transformers.distributed import DistributedConfig

    head = model.get_output_embeddings()
    head.weight = torch.nn.Parameter(head.weight.detach())  # a plan needs tied weights apart
    plan, _, mesh = model.prepare_distribute_model(DistributedConfig(tp_size=ranks.world_size()))
    model = model.maybe_distribute_model(model, plan, mesh)
    if _own_share_of_layers(model) > _UNEVEN_SPLIT / ranks.world_size():
        raise InputError(
            "model: this version of transformers leaves much of each layer whole on every rank, "
            "so the run would not be tensor parallel. Measure on one device, with --extrapolate "
            "if need be, or serve the model and use `infercalc loadtest`."
        )
    return model


def _own_share_of_layers(model: Any) -> float:
    """The share of the layers' weights that this rank holds."""
    layers = [each for name, each in model.named_parameters() if re.search(r"\.\d+\.", name)]
    return float(sum(local(each).numel() for each in layers) / sum(map(torch.numel, layers)))


def local(tensor: Any) -> torch.Tensor:
    """This rank's part of a tensor."""
    part: torch.Tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    return part


@contextmanager
def _explained(problem: str, fix: str = "") -> Iterator[None]:
    """A config or a checkpoint can make transformers raise anything; its first line is kept."""
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"model: {problem}: {reason(error)}. {fix}".rstrip()) from None
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
