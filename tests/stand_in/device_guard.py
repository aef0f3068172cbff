"""Compiling and loading the stand-in's few lines of C++."""

import ctypes
import hashlib
import subprocess
import sys
from importlib import metadata, util
from pathlib import Path

from filelock import FileLock

SOURCE = Path(__file__).with_suffix(".cpp")
BUILD_FOLDER = Path(__file__).parents[2] / "build"


def load_device_guard():
    """It is compiled once for each version of torch and of its source."""
    if "torch" in sys.modules:
        raise RuntimeError(
            "The stand-in must be imported before torch. With pytest, give -p stand_in."
        )
    torch_folder = Path(util.find_spec("torch").origin).parent
    if (torch_folder / "lib/libtorch_cuda.so").exists():
        raise RuntimeError("The stand-in needs a CPU build of torch.")
    inputs = f"{torch_folder} {metadata.version('torch')}".encode() + SOURCE.read_bytes()
    library = BUILD_FOLDER / f"stand-in-{hashlib.sha256(inputs).hexdigest()[:12]}.so"
    BUILD_FOLDER.mkdir(exist_ok=True)
    with FileLock(library.with_suffix(".lock")):
        if not library.exists():
            compile_library(torch_folder, library)
    ctypes.CDLL(str(library))


def compile_library(torch_folder, library):
    draft = library.with_suffix(".partial")
    headers = [f"-I{torch_folder}/include"]
    linking = [f"-L{torch_folder}/lib", f"-Wl,-rpath,{torch_folder}/lib", "-lc10", "-ltorch_cpu"]
    subprocess.run(
        ["g++", "-std=c++20", "-shared", "-fPIC", SOURCE, *headers, *linking, "-o", draft],
        check=True,
    )
    draft.replace(library)
