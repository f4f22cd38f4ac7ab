"""Presets, the Hub, dimensions typed by hand, and uploads."""

import json
import time

import httpx
import huggingface_hub
import pytest
from huggingface_hub import errors
from hypothesis import given
from hypothesis import strategies as st

from infercalc_calc.model import load, sizes
from infercalc_calc.model.load import load_model, load_upload
from infercalc_calc.model.presets import preset_config
from infercalc_calc.model.sources.dimensions import DIMENSIONS, EXAMPLE
from infercalc_calc.model.tokens import count_tokens
from infercalc_intake.errors import InputError

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hub whose files are this dictionary's values: JSON, or an error to raise."""
    files = {}

    def download(repo, filename, revision=None):
        key = f"{revision}/{filename}" if revision else filename
        found = files.get(key, http_error(errors.RemoteEntryNotFoundError, 404))
        found = found() if callable(found) else found
        if isinstance(found, Exception):
            raise found
        (tmp_path / filename).write_text(json.dumps(found))
        return str(tmp_path / filename)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    load._from_hub.cache_clear()
    return files


def http_error(kind, status, message=""):
    request = httpx.Request("HEAD", "https://hub.invalid")
    return kind(
        "refused",
        response=httpx.Response(status, headers={"X-Error-Message": message}, request=request),
    )


@pytest.mark.parametrize(
    ("query", "preset"),
    [
        ("qwen/qwen3-8b", "Qwen/Qwen3-8B"),
        ("https://huggingface.co/Qwen/Qwen3-8B/tree/main", "Qwen/Qwen3-8B"),
        (" Qwen3 32B ", "Qwen/Qwen3-32B"),
        ("llama3.1-8b", "meta-llama/Llama-3.1-8B-Instruct"),
        ("llama-3-8b-instruct", "meta-llama/Meta-Llama-3-8B"),
        ("gpt2", "openai-community/gpt2"),
        ("GPT-3 175B", "openai/gpt-3-175b"),
    ],
)
def test_a_whole_name_is_found_however_it_is_spelled(query, preset):
    model = load_model(query)
    assert (model.name, model.warnings) == (preset, ())


def test_a_part_of_a_name_says_what_it_was_taken_for():
    assert "mistralai/Mixtral-8x7B-v0.1" in load_model("mixtral").warnings[0]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("llama 70b", "could be .*Llama-2-70b.*Llama-3.3-70B"),
        ("qwen3-7b", "not a preset. Similar presets"),
        ("deepseek-v3", "not a preset"),
        ("./missing/config.json", "no file or folder"),
        ("", "give a preset"),
    ],
)
def test_names_that_are_refused(query, message):
    with pytest.raises(InputError, match=message):
        load_model(query)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (http_error(errors.GatedRepoError, 401), "gated.*hf auth login"),
        (
            http_error(errors.RepositoryNotFoundError, 401),
            "not found.*Similar presets: Qwen/Qwen3-8B",
        ),
        (http_error(errors.HfHubHTTPError, 403), "HTTP 403"),
        (http_error(errors.HfHubHTTPError, 401, "Invalid credentials"), "refused your token"),
        (http_error(errors.DisabledRepoError, 403), "disabled"),
        (http_error(type("EgressLimitError", (errors.HfHubHTTPError,), {}), 402), "download limit"),
        (http_error(errors.RemoteEntryNotFoundError, 404), "no config.json"),
        (errors.LocalEntryNotFoundError("no connection"), "offline"),
        (httpx.ConnectError("refused"), "offline"),
    ],
)
def test_a_hub_id_never_becomes_a_similar_preset(hub, error, message):
    hub["config.json"] = error
    with pytest.raises(InputError, match=message):
        load_model("Qwen/Qwen3-8B-Base")


def test_a_scheme_beside_the_config_on_the_hub_is_read(hub, tiny):
    scheme = {"quantization": {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}}
    hub.update({"config.json": tiny, "hf_quant_config.json": scheme})
    model = load_model("someone/tiny-FP4")
    assert (model.precision.name, model.kv_dtype, model.warnings) == ("nvfp4", "fp8", ())


def test_the_hub_gives_the_size_that_a_folder_does(hub, tiny, tmp_path):
    hub.update({"config.json": tiny, "quantize_config.json": {"bits": 4, "group_size": 128}})
    assert load_model("someone/tiny").precision == load_model(tmp_path).precision
    assert load_model("someone/tiny").precision.name == "int4"


def test_a_scheme_out_of_reach_is_an_error_not_a_wide_model(hub, tiny):
    hub.update(
        {"config.json": tiny, "hf_quant_config.json": http_error(errors.HfHubHTTPError, 500)}
    )
    with pytest.raises(InputError, match="HTTP 500"):
        load_model("someone/tiny")


def test_a_hub_that_keeps_us_waiting_meets_a_deadline(hub, monkeypatch):
    monkeypatch.setattr("infercalc_calc.model.sources.hub.DEADLINE_S", 0.05)
    hub["config.json"] = lambda: time.sleep(1) or TimeoutError()
    with pytest.raises(InputError, match=r"within 0\.05 s"):
        load_model("someone/tiny")


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("someone/tiny@v2", 5),
        ("https://huggingface.co/someone/tiny/tree/v2", 5),
        ("https://huggingface.co/someone/tiny/blob/main/config.json", 2),
        ("https://huggingface.co/someone/tiny?library=transformers", 2),
    ],
)
def test_revisions_and_links(hub, tiny, name, layers):
    hub.update({"config.json": tiny, "v2/config.json": tiny | {"num_hidden_layers": 5}})
    assert load_model(name).architecture.layers == layers


def test_a_name_that_promises_quantisation_is_doubted(hub, tiny):
    hub["config.json"] = tiny
    assert "GPTQ" in load_model("someone/tiny-GPTQ").unknown_precision


def test_a_server_opens_no_paths(tmp_path, tiny, hub, monkeypatch):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "a" / "b" / "config.json").write_text(json.dumps(tiny))
    monkeypatch.chdir(tmp_path)
    assert load_model("a/b").architecture.layers == 2
    for spec in ("a/b", "a", tmp_path / "a/b", str(tmp_path / "a/b/config.json"), "~", "../x"):
        with pytest.raises(InputError):
            load_model(spec, local=False)


def test_dimensions_of_llama_3_8b_give_its_shape():
    typed = load_model(EXAMPLE)
    assert typed.architecture == load_model("Meta-Llama-3-8B").architecture
    assert not typed.warnings


def test_dimensions_of_mixtral_as_a_mapping():
    typed = {"layers": 32, "hidden": "4k", "heads": 32, "kv_heads": 8, "intermediate": 14336}
    typed |= {"vocab": "32,000", "experts": 8, "active_experts": 2}
    assert sizes.params_total(load_model(typed).architecture) == 46_702_792_704


def test_what_is_left_out_is_assumed_aloud():
    model = load_model("layers=32; hidden=4,096 heads = 32")
    assert sizes.params_total(model.architecture) == 6_738_415_616
    assert "intermediate=11008, vocab=32000" in model.warnings[0]


def test_a_size_that_has_no_effect_is_refused():
    with pytest.raises(InputError, match="intermediate changes nothing"):
        load_model("base=Qwen3-30B-A3B,intermediate=9")


def test_pruning_a_preset():
    assert load_model("base=gpt2,layers=6").architecture == load_model("distilgpt2").architecture
    minitron = load_model("base=llama-3.1-8b,hidden=3072,intermediate=9216")
    assert sizes.params_total(minitron.architecture) == pytest.approx(4.51e9, rel=0.002)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers=32", "need hidden and heads"),
        ("layers=2,hiden=8", "hiden.*hidden"),
        ("layers=2,layers=3", "twice"),
        ("layers=1000000000,hidden=8,heads=2", "past the limit"),
        ("base=gpt2,tied=maybe", "true or false"),
        ("base=nobody/nothing", "base"),
    ],
)
def test_bad_dimensions(text, message):
    with pytest.raises(InputError, match=message):
        load_model(text)


@given(
    st.sampled_from(["", "base=gpt2,", "base=Nemotron,", "layers=2,hidden=64,heads=4,"]),
    st.dictionaries(
        st.sampled_from(list(DIMENSIONS)), st.text("0123456789k.,-= x", max_size=5), max_size=3
    ),
)
def test_damaged_dimensions_give_a_model_or_an_input_error(start, pairs):
    try:
        model = load_model(start + ",".join(f"{key}={value}" for key, value in pairs.items()))
    except InputError:
        return
    assert sizes.params_active(model.architecture) > 0


def test_an_upload_as_windows_saves_it(tiny):
    upload = load_upload(json.dumps(tiny).encode("utf-16"), "mine.json")
    assert (upload.name, upload.architecture) == ("mine.json", load_model(tiny).architecture)


@given(st.data())
def test_a_damaged_upload_gives_a_model_or_an_input_error(damage, data):
    try:
        model = load_upload(damage(data, json.dumps(preset_config("openai/gpt-oss-20b")).encode()))
    except InputError:
        return
    assert sizes.params_active(model.architecture) > 0


def test_tokens_are_those_of_the_models_own_tokenizer():
    from transformers import AutoTokenizer

    text = "Wie viele GPUs braucht ein Modell mit 70 Milliarden Parametern? 🙂"
    expected = AutoTokenizer.from_pretrained(SMOLLM2).encode(text, add_special_tokens=False)
    assert count_tokens(SMOLLM2, text) == len(expected)


def test_tokens_from_a_folder(tmp_path, tiny):
    from tokenizers import Tokenizer, models, pre_tokenizers

    (tmp_path / "config.json").write_text(json.dumps(tiny))
    with pytest.raises(InputError, match=r"no tokenizer\.json"):
        count_tokens(tmp_path, "text")
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="cannot be read"):
        count_tokens(tmp_path, "text")
    words = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.enable_truncation(2)
    words.save(str(tmp_path / "tokenizer.json"))
    assert count_tokens(tmp_path, "one two three four") == 4
