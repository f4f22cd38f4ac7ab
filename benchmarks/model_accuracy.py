"""How close the model reader comes to independent counts.

python benchmarks/model_accuracy.py reference FOLDER   # models.csv and engine_memory.csv
python benchmarks/model_accuracy.py families           # transformers' default configs
python benchmarks/model_accuracy.py changed            # the same, with other sizes
"""

import argparse
import csv
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import infercalc
from infercalc_measure.verify import count

CONTEXTS = (1024, 32768)


def error(ours: float, theirs: float) -> float:
    return abs(ours - theirs) / theirs if theirs else float(ours != 0)


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def reference(folder: Path) -> None:
    rows = rows_of(folder / "models.csv")
    for label, spec in (("presets", lambda r: r["model"]), ("files", lambda r: folder / r["file"])):
        errors: dict[str, list[float]] = {}
        for row in rows:
            for context in CONTEXTS:
                found = infercalc.model(spec(row), context=context)
                key = f"kv_bytes_{context}"
                errors.setdefault(key, []).append(error(found["kv_bytes"], int(row[key])))
            for key in ("params_text", "params_total"):
                errors.setdefault(key, []).append(error(found[key], int(row[key])))
        for key, each in errors.items():
            print(f"{label}, {key}: {each.count(0)} of {len(rows)} exact, worst {max(each):.3%}")
    loads = [row for row in rows_of(folder / "engine_memory.csv") if row["weights_gib_per_gpu"]]
    gaps = []
    for row in loads:
        size = infercalc.model(row["model"], weight_dtype=row["weight_dtype"])["weight_bytes"]
        devices = int(row["tp"]) * int(row["pp"])
        gaps.append(error(size / devices / 2**30, float(row["weights_gib_per_gpu"])))
    print(
        f"weight bytes ÷ devices against {len(loads)} vLLM start-ups: "
        f"median {statistics.median(gaps):.2%}, worst {max(gaps):.1%}"
    )


def default_configs() -> Iterator[tuple[str, dict[str, Any]]]:
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    transformers.logging.set_verbosity_error()
    for model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        try:
            yield (
                model_type,
                json.loads(transformers.AutoConfig.for_model(model_type).to_json_string()),
            )
        except Exception:  # a family with no default config
            continue


def changed(config: dict[str, Any]) -> dict[str, Any]:
    """The sizes doubled and the tie reversed, so that no agreement rests on a default."""
    doubled = (
        "hidden_size",
        "intermediate_size",
        "vocab_size",
        "_rank",
        "_experts",
        "n_embd",
        "d_model",
    )
    result = {}
    for key, value in config.items():
        if key == "text_config" and value:
            value = changed(value)
        elif key == "tie_word_embeddings":
            value = not value
        elif type(value) is int and key.endswith(doubled):
            value *= 2
        result[key] = value
    return result


def families(configs: Iterator[tuple[str, dict[str, Any]]]) -> None:
    refused, close, exact, caches, silent, compared = [], 0, 0, 0, [], 0
    for model_type, config in configs:
        try:
            theirs = count(config)
        except infercalc.InputError:
            continue
        try:
            ours = [infercalc.model(config, context=context) for context in CONTEXTS]
        except infercalc.InputError as refusal:
            refused.append(model_type)
            if "encoder" not in str(refusal):
                print(f"{model_type}: {refusal}")
            continue
        errors = [error(ours[0]["params_text"], theirs.params_text)]
        for result in ours:
            if (values := theirs.kv_values(result["context"])) is not None:
                errors.append(error(result["kv_bytes"], 2 * values))
        compared += 1
        close += max(errors) <= 0.01
        exact += max(errors) == 0
        caches += len(errors) > 1
        warned = any("context" not in warning for warning in ours[0]["warnings"])
        if max(errors) > 0.02 and not warned:
            silent.append(model_type)
        if max(errors) > 0.01:
            print(f"{model_type}: {' '.join(f'{each:.1%}' for each in errors)}", "warned" * warned)
    print(f"{compared + len(refused)} families build; {len(refused)} are refused")
    print(f"of {compared}: {close} within 1%, {exact} exact; the cache was observed in {caches}")
    print(f"off by over 2% with no warning: {', '.join(silent) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("reference").add_argument("folder", type=Path)
    commands.add_parser("families")
    commands.add_parser("changed")
    arguments = parser.parse_args()
    if arguments.command == "reference":
        reference(arguments.folder)
    elif arguments.command == "families":
        families(default_configs())
    else:
        families((name, changed(config)) for name, config in default_configs())


if __name__ == "__main__":
    main()
