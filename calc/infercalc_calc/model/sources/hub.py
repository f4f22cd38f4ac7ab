"""Small files from the Hugging Face Hub, through its own client."""

import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any
from urllib.parse import unquote

from infercalc_calc.model.sources.files import (
    CONFIG,
    QUANT_CONFIGS,
    declares_quantisation,
    read_object,
    with_quantisation,
)
from infercalc_intake.errors import InputError

DEADLINE_S = 30
_HUB_ID = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}(@\w[\w.-]{0,95}|@refs/pr/\d+)?", re.ASCII)
_PAGE = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([^/]+/[^/?#]+)"
    r"(?:/(?:tree|blob|resolve|raw|commit)/([^/?#]+)(?:/config\.json)?)?/?(?:[?#].*)?"
)
_OWN_COPY = "or give the path of its config.json"
_ANONYMOUS = ContextVar("anonymous", default=False)


class NotOnHubError(InputError):
    """The Hub answered, and has no such model for this user."""


def hub_id(text: str) -> str | None:
    """`owner/name` or `owner/name@revision`, from that or from a link to the model."""
    page = _PAGE.fullmatch(text)
    name = (f"{page[1]}@{unquote(page[2] or 'main')}" if page else text).removesuffix("@main")
    return name if _HUB_ID.fullmatch(name) else None


@contextmanager
def anonymously() -> Iterator[None]:
    """Work for a stranger: models are read without this machine's token, Hub cache or files.

    It holds for every model that the block looks up, however deep in other code.
    """
    token = _ANONYMOUS.set(True)
    try:
        yield
    finally:
        _ANONYMOUS.reset(token)


def is_anonymous() -> bool:
    """Whatever remembers a fetched file must have this in its key."""
    return _ANONYMOUS.get()


@contextmanager
def fetched(repo: str, filename: str) -> Iterator[Path | None]:
    """A copy of one file, to be read within the block; None where the repository lacks it."""
    from huggingface_hub import errors

    with ExitStack() as cleanup:
        access: dict[str, Any] = {}
        if is_anonymous():
            cache = cleanup.enter_context(
                TemporaryDirectory(prefix="infercalc-hub-", ignore_cleanup_errors=True)
            )
            access = {"token": False, "cache_dir": cache}
        try:
            path = _download(repo, filename, access)
        except errors.RemoteEntryNotFoundError:
            path = None
        except Exception as error:  # the client lets its transport's errors through
            raise (_not_public(repo) if is_anonymous() else _explained(repo, error)) from error
        yield path


def _download(repo: str, filename: str, access: dict[str, Any]) -> Path:
    """The client may sleep for minutes between retries, so it runs in a thread that can be left."""
    from huggingface_hub import hf_hub_download

    name, _, revision = repo.partition("@")
    options: dict[str, Any] = access | ({"revision": revision} if revision else {})
    outcome: Future[Path] = Future()

    def download() -> None:
        try:
            outcome.set_result(Path(str(hf_hub_download(name, filename, **options))))
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=download, daemon=True).start()
    return outcome.result(DEADLINE_S)


def _not_public(repo: str) -> InputError:
    return NotOnHubError(
        f"model: {repo} could not be fetched from the Hugging Face Hub without a login. Check the "
        "spelling; for a private or gated model, upload its config.json."
    )


def _explained(repo: str, error: Exception) -> InputError:
    from huggingface_hub import constants, errors

    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    if isinstance(cause, TimeoutError):
        return InputError(
            f"model: the Hugging Face Hub did not deliver {repo} within {DEADLINE_S} s. It may be "
            f"limiting your requests: try later, run `hf auth login`, {_OWN_COPY}."
        )
    if isinstance(cause, errors.RevisionNotFoundError):
        return InputError(f"model: {repo} names a revision that the repository does not have.")
    if isinstance(cause, errors.DisabledRepoError):
        return InputError(f"model: {repo} has been disabled on the Hub. Name another, {_OWN_COPY}.")
    if type(cause).__name__ == "EgressLimitError":  # older clients lack the class
        return InputError(
            f"model: {repo} was not sent, since a download limit of the Hub has been reached. "
            f"Try later, {_OWN_COPY}."
        )
    if isinstance(cause, errors.HfHubHTTPError) and _is_bad_token(cause.response):
        return InputError(
            f"model: the Hub refused your token for {repo}. Run `hf auth login` again, or unset "
            "HF_TOKEN."
        )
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
            f"for {repo}. Check your access, try again, {_OWN_COPY}."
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


def _is_bad_token(response: Any) -> bool:
    """A missing repository is a 401 too, with another message."""
    said = response.headers.get("X-Error-Message", "").casefold()
    return response.status_code == 401 and any(word in said for word in ("credential", "token"))


def read_hub_config(repo: str) -> dict[str, Any]:
    """The config, with the scheme that some checkpoints declare only beside it."""
    with fetched(repo, CONFIG) as path:
        if path is None:
            raise InputError(
                f"model: {repo} has no config.json. For a GGUF repository, download one file and "
                "give its path; for an adapter, name the base model."
            )
        config = read_object(path)
    if declares_quantisation(config):
        return config
    for name in QUANT_CONFIGS:
        if _is_reachable(repo, name):
            with fetched(repo, name) as scheme:
                if scheme:
                    return with_quantisation(config, scheme)
    return config


def _is_reachable(repo: str, filename: str) -> bool:
    """In offline mode the cache is all there is, as it is for an engine."""
    from huggingface_hub import constants, try_to_load_from_cache

    name, _, revision = repo.partition("@")
    return not constants.HF_HUB_OFFLINE or isinstance(
        try_to_load_from_cache(name, filename, revision=revision or None), str
    )
