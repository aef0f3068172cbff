"""Importing or calling agreebase changes nothing in the process of a notebook."""

import logging
import subprocess
import sys
import warnings

import pytest
import torch

from agreebase.ingest.machine import in_processes

from support import tiny
from support.causal import load

NOTEBOOK = """
import gc, logging, os, signal, sys, warnings

# These libraries set filters and variables of their own as they are imported.
import accelerate, duckdb, huggingface_hub, joblib, numpy, polars, scipy.stats, sklearn, torch
import transformers

folder = sys.argv[1]
transformers.AutoTokenizer.from_pretrained(folder)
transformers.AutoModelForCausalLM.from_pretrained(folder)
transformers.logging.set_verbosity_info()
torch.backends.cuda.matmul.fp32_precision = "tf32"

looked_up = set()
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and looked_up.add(args[1]))
loggers = [logging.getLogger(name) for name in ("", "transformers", "accelerate.big_modeling")]


def state():
    return {
        "allocator": "mallopt" in looked_up,
        "environment": dict(os.environ),
        "warning filters": list(warnings.filters),
        "levels": [logger.level for logger in loggers],
        "handlers": [list(logger.handlers) for logger in loggers],
        "log filters": [list(place.filters) for place in [*loggers, *loggers[1].handlers]],
        "bars": transformers.logging.is_progress_bar_enabled(),
        "hook on bars": transformers.logging.set_tqdm_hook(None),
        "bars of the Hub": huggingface_hub.utils.are_progress_bars_disabled(),
        "products": torch.backends.cuda.matmul.fp32_precision,
        "products on a CPU": torch.backends.mkldnn.matmul.fp32_precision,
        "cuDNN": torch.backends.cudnn.enabled,
        "gradients": torch.is_grad_enabled(),
        "threads": torch.get_num_threads(),
        "random numbers": torch.get_rng_state().tolist(),
        "garbage collection": gc.get_threshold(),
        "Ctrl-C": signal.getsignal(signal.SIGINT),
    }


def assert_unchanged(step):
    changed = {name: (before[name], now) for name, now in state().items() if now != before[name]}
    assert not changed, (step, changed)


before = state()
import agreebase.analyses, agreebase.reports
from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest
assert_unchanged("import")

warehouse = Warehouse("agreebase.duckdb")
add(warehouse, generate("small.conllu", 4))
ingest(warehouse, folder, layers="last")
assert_unchanged("ingest")
"""


@pytest.mark.slow
@pytest.mark.usefixtures("warehouse", "forgetful")
def test_an_import_and_an_ingest_leave_the_process_as_it_was(model_folder):
    command = [sys.executable, "-c", NOTEBOOK, model_folder()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.usefixtures("forgetful")
def test_transformers_is_quiet_while_we_load_and_run_a_model_and_only_then(
    tmp_path, capsys, monkeypatch
):
    folder = tiny.save(tmp_path / "model")
    logger = logging.getLogger("transformers.models")
    monkeypatch.setattr(logger.parent, "handlers", [logging.StreamHandler()])
    capsys.readouterr()
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: logger.warning("Slow.")):
        load(folder)
    logger.warning("Afterwards.")
    assert capsys.readouterr().err == "Afterwards.\n"


def test_a_filter_that_is_set_between_two_workers_results_outlasts_ours():
    with warnings.catch_warnings():
        before = list(warnings.filters)
        for _ in in_processes(abs, [(-1,), (-2,)], most=1):
            warnings.filterwarnings("ignore", "the caller's")
        assert warnings.filters[0][1].pattern == "the caller's"
        assert warnings.filters[1:] == before
