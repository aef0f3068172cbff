import sys

import pytest
import torch


@pytest.fixture(autouse=True, scope="package")
def _needs_cuda():
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU, and the stand-in is not loaded")


@pytest.fixture(autouse=True)
def _one_h100():
    """On the stand-in, each test starts with a new machine."""
    stand_in = sys.modules.get("stand_in")
    if stand_in:
        stand_in.machine.plug_in(stand_in.H100)


@pytest.fixture
def stand_in():
    """The stand-in's package, for a test that changes the machine or looks into it."""
    return sys.modules.get("stand_in") or pytest.skip("this needs the stand-in")
