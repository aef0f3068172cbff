"""Models on the Hugging Face Hub. Its client is slow to import, so each function imports what it needs."""

from collections.abc import Iterator
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.files import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    DESCRIPTIONS,
    WEIGHTS,
    Repository,
)


def download(name: str, revision: str | None, *, with_code: bool) -> Repository:
    """The files of one commit. Weights in a pickle's format are fetched only if there are no others."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    others = [*DESCRIPTIONS, ADAPTER_CONFIG, *ADAPTER_WEIGHTS, *["*.py"] * with_code]
    for weights in WEIGHTS:
        try:
            is_here = try_to_load_from_cache(name, "config.json", revision=revision)
            with disable_progress_bars() if is_here else nullcontext():
                patterns = [*others, weights]
                folder = Path(
                    snapshot_download(
                        name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*"
                    )
                )
        except GatedRepoError as error:
            raise AgreebaseError(
                f"{name} is gated. Accept its terms on Hugging Face, then run `hf auth login` or set HF_TOKEN."
            ) from error
        except (
            Exception
        ) as error:  # The client raises its own errors, its HTTP library's, and ValueError.
            what, cause = (
                f"{name} at {revision}" if revision else name,
                str(error).strip().splitlines()[0],
            )
            raise AgreebaseError(
                f"{what} is not a folder, and could not be had from Hugging Face: {cause}"
            ) from error
        if any(folder.glob(weights)):
            break
    return Repository(name, folder, revision=folder.name)


def cached_revisions(name: str) -> Iterator[Repository]:
    """Those that have been downloaded to this machine, whole or in part."""
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    snapshots = Path(
        constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"), "snapshots"
    )
    for folder in sorted(snapshots.glob("*/")):
        yield Repository(name, folder, revision=folder.name)


def main_at(name: str, moment: datetime) -> str | None:
    """The commit that the main branch was at, if the Hub can say."""
    from huggingface_hub import list_repo_commits

    try:
        commits = list_repo_commits(name)
    except Exception:  # As above.
        return None
    return next(
        (commit.commit_id for commit in commits if commit.created_at <= moment.astimezone()), None
    )
