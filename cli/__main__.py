"""The program's entry: the command, in a process that is ours to tune."""

import gc

from agreebase.cli.main import main
from agreebase.ingest.machine import tune_allocator

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def tune_process() -> None:
    """Set the allocator and the garbage collector for a process that loads models.

    torch and transformers make a million lasting objects, and looking among them takes seconds.
    """
    tune_allocator()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def run() -> None:
    """Run the command."""
    tune_process()
    try:
        main(prog_name="agreebase")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
