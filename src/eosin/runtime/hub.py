"""Files from the Hugging Face Hub."""

import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from eosin.core.atomic import is_full
from eosin.core.errors import EosinError
from eosin.runtime.progress import log

R = TypeVar("R")

_switch = threading.RLock()


def hub_file(repository: str, name: str) -> Path:
    """A file of a model. The network is used only if it has not been downloaded before."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(stored_first(partial(hf_hub_download, repository, name), repository))
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        raise unavailable(repository, error) from error


def stored_first(load: Callable[[], R], source: str) -> R:
    """Call `load` with the client offline, and again online only if that fails.

    Left alone, the client asks the Hub for a newer version of every file that it already has.
    """
    from huggingface_hub import constants

    # It read the environment as it loaded, which may have been before Eosin did.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    with _switch:
        if constants.HF_HUB_OFFLINE:
            return load()
        constants.HF_HUB_OFFLINE = True
        try:
            return load()
        except Exception as error:
            # The client and transformers raise OSError for an absent file. A caller may wrap it.
            if not any(isinstance(cause, OSError) for cause in _causes(error)):
                raise
        finally:
            constants.HF_HUB_OFFLINE = False
        _announce(source)
        return load()


@cache  # A model may be several files.
def _announce(source: str) -> None:
    log.info("Downloading %s from huggingface.co, once.", source)


def unavailable(source: str, error: BaseException) -> EosinError:
    """What to do about an error of the client, or of a library that calls it."""
    from huggingface_hub import constants, errors

    causes = list(_causes(error))
    if any(isinstance(cause, errors.GatedRepoError) for cause in causes):
        return EosinError(
            f"{source} is gated. Sign in at https://huggingface.co/{source} and accept its "
            "terms; once access is granted, run 'hf auth login' here, or set HF_TOKEN."
        )
    found = [*str(error).strip().splitlines(), type(error).__name__][0][:160]
    fix = (
        f"Check the name and the network. To work offline, run 'eosin fetch {source}' on a "
        "connected machine, and copy its cache folder ('eosin doctor' shows where) and its "
        "Hugging Face cache to this one."
    )
    if any(isinstance(cause, errors.RepositoryNotFoundError) for cause in causes):
        found = "huggingface.co has no such repository, or it is private"
        fix = "Check the name. For a private one, run 'hf auth login', or set HF_TOKEN."
    elif any(is_full(cause) or isinstance(cause, PermissionError) for cause in causes):
        fix = f"Make room in {constants.HF_HUB_CACHE}, or set HF_HUB_CACHE to a writable folder."
    elif constants.HF_HUB_OFFLINE and isinstance(error, OSError):
        found = "they are not stored, and HF_HUB_OFFLINE is set"
    return EosinError(f"The weights {source} could not be loaded ({found}). {fix}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
