"""Count a text's tokens with the model's own tokenizer."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from infercalc_calc.model.load import Origin, locate
from infercalc_calc.model.sources import hub
from infercalc_intake.errors import InputError
from infercalc_intake.text import read_text

TOKENIZER = "tokenizer.json"
MAX_CHARACTERS = 5_000_000
MAX_TOKENIZER_BYTES = 128 * 2**20


def count_tokens(model_spec: str | Path, text: str, local: bool = True) -> int:
    """Tokens of the text alone: a chat template and special tokens add a few more."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"text: it is over the limit of {MAX_CHARACTERS:,} characters.")
    found = locate(model_spec, local)
    if found.origin in (Origin.PRESET, Origin.HUB):
        tokenizer = _from_hub(found.name, hub.is_anonymous())
    elif found.origin is Origin.DIMENSIONS:
        raise InputError("model: dimensions have no tokenizer. Name a model of the same family.")
    else:
        folder = Path(found.name) if found.origin is Origin.FOLDER else Path(found.name).parent
        tokenizer = _parsed(folder / TOKENIZER, found.name)
    encodable = text.encode("utf-8", "replace").decode()
    return len(tokenizer.encode(encodable, add_special_tokens=False))


@lru_cache(maxsize=4)
def _from_hub(repo: str, anonymous: bool) -> Any:
    """`anonymous` keeps what a token fetched apart from what strangers may have."""
    with hub.fetched(repo, TOKENIZER) as path:
        return _parsed(path, repo)


def _parsed(path: Path | None, owner: str) -> Any:
    from tokenizers import Tokenizer

    if path is None or not path.is_file():
        raise InputError(f"model: {owner} has no {TOKENIZER}. Name a model of the same family.")
    source = read_text(path, "model", max_bytes=MAX_TOKENIZER_BYTES)
    try:
        tokenizer = Tokenizer.from_str(source)
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"model: the {TOKENIZER} of {owner} cannot be read.") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
