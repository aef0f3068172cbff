"""Models on the Hugging Face Hub.

Its client is slow to import, so each function imports what it needs. The client raises errors of
its own, its HTTP library's, and ValueError, so any exception is taken for a failed request.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

from agreebase.errors import AgreebaseError, first_line
from agreebase.ingest.models.files import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CONFIG,
    TOKENIZER_FILES,
    WEIGHTS,
    Repository,
)


def download(name: str, revision: str | None, *, with_code: bool) -> Repository:
    """Return the files of one commit, after downloading those that this machine lacks.

    Weights in a pickle's format are fetched only if there are no others.

    Args:
        name: A model's or an adapter's name on the Hub.
        revision: A branch, a tag or a commit. None is the main branch.
        with_code: Whether to fetch its Python files too.
    """
    patterns = [CONFIG, *TOKENIZER_FILES, ADAPTER_CONFIG, *ADAPTER_WEIGHTS]
    if with_code:
        patterns.append("*.py")
    for weights in WEIGHTS:
        folder = _download_matching(name, revision, [*patterns, weights])
        if any(folder.glob(weights)):
            break
    return Repository(name, folder, revision=folder.name)


def _download_matching(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    try:
        is_cached = try_to_load_from_cache(name, CONFIG, revision=revision)
        with disable_progress_bars() if is_cached else nullcontext():
            folder = snapshot_download(
                name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*"
            )
    except GatedRepoError as error:
        raise AgreebaseError(
            f"{name} is gated. Accept its terms on Hugging Face, then run `hf auth login` or set "
            "HF_TOKEN.",
            code="gated-model",
        ) from error
    except Exception as error:
        asked = f"{name} at {revision}" if revision else name
        raise AgreebaseError(
            f"{asked} is not a folder, and could not be had from Hugging Face: "
            f"{first_line(error)}.",
            code="model-not-found",
        ) from error
    return Path(folder)


def cached_revisions(name: str) -> Iterator[Repository]:
    """Yield each commit of a model that has been downloaded to this machine, whole or in part."""
    from huggingface_hub import constants, scan_cache_dir
    from huggingface_hub.errors import CacheNotFound

    try:
        cache = scan_cache_dir(constants.HF_HUB_CACHE)
    except (CacheNotFound, OSError):  # A shared cache may hold files that this user cannot read.
        return
    for cached in cache.repos:
        if cached.repo_type == "model" and cached.repo_id == name:
            for revision in sorted(cached.revisions, key=lambda revision: revision.commit_hash):
                yield Repository(name, revision.snapshot_path, revision.commit_hash)


def main_at(name: str, moment: datetime) -> str | None:
    """Return the commit that a model's main branch was at, or None if the Hub cannot say."""
    from huggingface_hub import list_repo_commits

    try:
        newest_first = list_repo_commits(name)
    except Exception:
        return None
    for commit in newest_first:
        if commit.created_at <= moment.astimezone():
            return commit.commit_id
    return None
