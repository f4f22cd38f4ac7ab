"""What the pages call things, and the API's messages put into those words.

The API writes for the command line: `--hardware`, `tpot_ms`, `mi300x`. A page has Hardware, TPOT
and Instinct MI300X.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cache, lru_cache

from infercalc.dashboard import uploads
from infercalc.dashboard.visitor import visitor
from infercalc.dashboard.workspace import file_name
from infercalc.results.estimate import Estimate
from infercalc_calc.inputs.estimate import CompareInputs
from infercalc_calc.inputs.plan import PlanInputs, PlanOptions
from infercalc_hardware.catalog import Catalog, shipped_catalog
from infercalc_hardware.offer import PRICE_KINDS
from infercalc_intake.declarations import declarations
from infercalc_intake.errors import InputError

WHAT_RAN = {
    "model": "Model that ran",
    "hardware": "Device",
    "engine": "Engine that served",
    "tp": "Tensor parallelism",
    "weight_dtype": "Weight format",
    "kv_dtype": "KV cache format",
    "engine_version": "Engine version",
    "pp": "Pipeline parallelism",
    "ep": "Expert parallelism",
    "dp": "Data parallelism",
    "draft_tokens": "Draft tokens",
    "accept_length": "Accepted length",
    "cached_share": "Cached share",
    "concurrency": "Users",
    "rate": "Requests/s",
    "input_tokens": "Input tokens",
    "output_tokens": "Output tokens",
    "duration_s": "Seconds between them",
    "served_model": "Served model",
    "labels": "Labels",
}
"""The fields of Measure's forms for an import and an audit."""
DEVICE = {
    "id": "Id",
    "name": "Name",
    "vendor": "Vendor",
    "memory_gb_nominal": "Memory, GB",
    "bandwidth_gb_s": "Bandwidth, GB/s",
    "bf16_tflops": "BF16 TFLOP/s, dense",
    "fp8_tflops": "FP8 TFLOP/s, dense",
    "tdp_w": "Power, W",
    "link": "Link (NVLink, PCIe...)",
    "link_gb_s_per_direction": "Link GB/s, one way",
    "devices_per_node": "Devices a node",
    "network_gb_s_per_device": "Network GB/s a device",
}
PRICE = {
    "provider": "Seller",
    "usd_per_device_hour": "USD a device-hour",
    "devices": "Devices an instance",
    "region": "Region",
    "kind": f"Kind ({', '.join(PRICE_KINDS[:2])}...)",
    "term_months": "Term, months",
    "upfront": "Upfront (none, all...)",
}
"""The fields of Catalog's forms."""

_WITHOUT_A_FIELD = {
    "sources": "Scrapes",
    "measurements": "Your runs",
    "usd_per_instance_hour": "USD an instance-hour",
    "memory_mib_reported": "Reported memory, MiB",
    "fp32_tflops": "FP32 TFLOP/s",
    "fp16_tflops": "FP16 TFLOP/s",
}
_AS_WRITTEN = r"`[^`]*`|“[^”]*”|(?<!\w)'[^']*'(?!\w)|(?<!\w)\"[^\"]*\"(?!\w)|\w+://\S+"
"""Commands, addresses, and the user's own text, which messages quote."""
_NAME = r"(?<![\w./=-])(?P<name>-{0,2}[a-z][\w-]*(?:\.\w[\w-]*)*)(?![\w/=])"
_PARTS = re.compile(f"{_AS_WRITTEN}|{_NAME}")
_ABOUT_OTHER_NAMES = re.compile(r"column|^command: .*--|^Not modelled")
_SENTENCE_ENDS = re.compile(r"(?<=[.?] )")
_TIME_OF = re.compile(r"\b(ttft|tpot)_ms of ([\d.,e+-]*\d)")
_VALUE_BEFORE_A_FLAG = re.compile(r"(--[a-z-]+ (?!and |or )[\w.]+)(?= --)")


def device_names(catalog: Catalog) -> dict[str, str]:
    """By id. Devices that share a name are told apart by their ids."""
    counts = Counter(device.name for device in catalog.accelerators.values())
    return {
        id: device.name if counts[device.name] == 1 else f"{device.name} ({id})"
        for id, device in catalog.accelerators.items()
    }


_remembered_names = lru_cache(maxsize=8)(device_names)


def known_devices() -> Mapping[str, str]:
    """The names of the devices that this visitor can see."""
    try:
        return _remembered_names(uploads.catalog())
    except InputError:  # the stored catalog is damaged, and the message about it must still show
        return _remembered_names(shipped_catalog())


def model_name(model: str) -> str:
    """Without its owner, or the folder that holds its config."""
    return re.split(r"[/\\]", file_name(model))[-1]


def declared_labels(*groups: type) -> dict[str, str]:
    return {name: each.label for name, each in declarations(*groups).items()}


@cache
def _labels_on(page: str) -> dict[str, str]:
    own = {
        "Plan": declared_labels(PlanInputs, PlanOptions),
        "Measure": WHAT_RAN,
        "Catalog": DEVICE | PRICE,
    }
    return declared_labels(CompareInputs, Estimate) | _WITHOUT_A_FIELD | own.get(page, {})


def in_page_words(message: str, labels: Mapping[str, str] | None = None) -> str:
    """With this page's labels for flags and keys, and with devices' names for their ids.

    `labels` are those of a form, where they differ from the page's. A sentence about the columns of
    a file, or the flags of an engine's command, keeps their names.
    """
    known, devices = _labels_on(visitor().page) | dict(labels or {}), known_devices()

    def reworded(found: re.Match[str]) -> str:
        if not (name := found["name"]):
            return found[0]
        if name in devices and not name.isalpha():  # an id such as `mine` is a word too
            return devices[name]
        is_flag = name.startswith("--")
        if (label := known.get(name[2:].replace("-", "_") if is_flag else name)) is None:
            return name
        before, after = found.string[: found.start()], found.string[found.end() :]
        if after.startswith(": ") and (not before or before.endswith(": ")):
            return label
        return f"“{label}”" if is_flag or "_" in name or name == "concurrency" else name

    message = _TIME_OF.sub(lambda time: f"a {time[1].upper()} of {time[2]} ms", message)
    return "".join(
        sentence if _ABOUT_OTHER_NAMES.search(sentence) else _PARTS.sub(reworded, sentence)
        for sentence in _sentences(_VALUE_BEFORE_A_FLAG.sub(r"\1,", message))
    )


def _sentences(message: str) -> list[str]:
    """A full stop within a quotation ends none."""
    masked = re.sub(_AS_WRITTEN, lambda quoted: "_" * len(quoted[0]), message)
    starts = [0, *(end.start() for end in _SENTENCE_ENDS.finditer(masked))]
    return [message[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
