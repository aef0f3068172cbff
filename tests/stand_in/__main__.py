"""The `agreebase` command on the stand-in, whose GPUs $STAND_IN_GPUS lists: `T4`, `H100,H100`."""

import os

from agreebase.cli.main import main

from stand_in import H100, T4, machine

KINDS = {"H100": H100, "T4": T4}

machine.plug_in(*(KINDS[name] for name in os.environ.get("STAND_IN_GPUS", "H100").split(",")))
main(prog_name="agreebase")
