"""The program's entry: the command, in a process that is ours to tune."""

import gc

from agreebase.cli.main import main
from agreebase.ingest.machine import tune_allocator

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def run() -> None:
    """Run the command, with the garbage collector set for a process that loads a model.

    torch and transformers make a million lasting objects, and looking among them takes seconds.
    """
    tune_allocator()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        main(prog_name="agreebase")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
