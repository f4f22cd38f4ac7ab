"""Small files from the Hugging Face Hub, through its own client and cache."""

import re
from pathlib import Path
from typing import Any

from calc.model.sources.files import (
    CONFIG,
    QUANT_CONFIGS,
    declares_quantisation,
    read_object,
    with_quantisation,
)
from intake.errors import InputError

_HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_PAGE = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([^/]+/[^/?#]+)/?(?:tree/main/?)?"
)
_OWN_COPY = "or give the path of its config.json"


class NotOnHubError(InputError):
    """The Hub answered, and has no such model for this user."""


def hub_id(text: str) -> str | None:
    """`owner/name`, from that or from the address of the model's page."""
    page = _PAGE.fullmatch(text)
    name = page[1] if page else text
    return name if _HUB_ID.fullmatch(name) else None


def fetch(repo: str, filename: str) -> Path | None:
    """The cached copy of one file; None where the repository lacks it."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(str(hf_hub_download(repo, filename)))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the client lets its transport's errors through
        raise _explained(repo, error) from error


def _explained(repo: str, error: Exception) -> InputError:
    from huggingface_hub import constants, errors

    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    if isinstance(cause, errors.GatedRepoError):
        return InputError(
            f"model: {repo} is gated. Accept its terms at https://huggingface.co/{repo} and "
            f"run `hf auth login` (or set HF_TOKEN), {_OWN_COPY}."
        )
    if isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
        return NotOnHubError(
            f"model: {repo} is not found on the Hugging Face Hub. Check the spelling; "
            "for a private model run `hf auth login`."
        )
    if isinstance(cause, errors.HfHubHTTPError):
        return NotOnHubError(
            f"model: the Hugging Face Hub, or a proxy, answered HTTP {cause.response.status_code} "
            f"for {repo}. Check the spelling and your access, try again, {_OWN_COPY}."
        )
    if constants.HF_HUB_OFFLINE or isinstance(cause, errors.OfflineModeIsEnabled):
        return InputError(
            f"model: {repo} is not in the local cache, and offline mode is on. "
            f"Unset HF_HUB_OFFLINE, use a preset, {_OWN_COPY}."
        )
    return InputError(
        f"model: {repo} could not be fetched from the Hugging Face Hub "
        f"({type(cause or error).__name__}). If you are offline, use a preset, {_OWN_COPY}."
    )


def read_hub_config(repo: str) -> dict[str, Any]:
    """The config, with the scheme that some NVIDIA checkpoints declare only beside it."""
    path = fetch(repo, CONFIG)
    if path is None:
        raise InputError(
            f"model: {repo} has no config.json. For a GGUF repository, download one file and "
            "give its path; for an adapter, name the base model."
        )
    config = read_object(path)
    if declares_quantisation(config):
        return config
    try:
        scheme = fetch(repo, QUANT_CONFIGS[0])
    except InputError:  # offline, or behind a proxy that hides what is missing
        return config
    return with_quantisation(config, scheme) if scheme else config
