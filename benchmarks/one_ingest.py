"""Times one `ingest` by whichever agreebase is on the path, the release's included, and prints the figures as JSON."""

import json
import os
import sys
import time
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

options = json.loads(sys.argv[1])
if has_one_core := options.pop("one_core", False):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1", TOKENIZERS_PARALLELISM="false")

import torch  # noqa: E402

from agreebase import Warehouse  # noqa: E402
from agreebase.ingest import ingest  # noqa: E402
from agreebase.ingest.models import tokenization  # noqa: E402

spent, started = Counter(), {}


def clock(owner, name, label, now, then=lambda: None):
    function = getattr(owner, name)

    def clocked(*args, **named):
        start = now()
        result = function(*args, **named)
        spent[label] += now() - start
        then()
        return result

    setattr(owner, name, clocked)


def is_model(module):
    """A block, or the output layer of the model that costs almost nothing."""
    return type(module).__name__.endswith("DecoderLayer") or getattr(module, "out_features", 0) >= 1000


def enter(module, _args):
    if is_model(module):
        started[module] = time.thread_time()


def leave(module, _args, _output):
    if is_model(module):
        spent["model"] += time.thread_time() - started[module]


def clock_the_model():
    if has_one_core:
        torch.nn.modules.module.register_module_forward_pre_hook(enter)
        torch.nn.modules.module.register_module_forward_hook(leave)


# On one core, what counts is the processor's time, whichever thread takes it.
now = time.process_time if has_one_core else time.perf_counter
if find_spec("agreebase.ingest.models.backends"):
    clock(import_module("agreebase.ingest.models.backends.registry"), "load_backend", "loading", now, clock_the_model)
    clock(tokenization.HuggingFaceTokenizer, "encode", "tokenizer", time.thread_time)
    clock(import_module("agreebase.ingest.models.spec").ModelSpec, "find", "loading", now)
    clock(import_module("agreebase.ingest.models.files").ModelFiles.fingerprint, "func", "loading", now)
else:
    clock(import_module("agreebase.ingest.scoring.scorer").Scorer, "load", "loading", now, clock_the_model)
    clock(tokenization.TokenizerSpeller, "spell", "tokenizer", time.thread_time)
    clock(import_module("agreebase.ingest.jobs.ingesting"), "find_model", "loading", now)
    clock(import_module("agreebase.ingest.models.files").ModelFiles.fingerprint, "func", "loading", now)

warehouse = Warehouse(options.pop("db"))
start = now()
done = ingest(warehouse, layers="none", device="cpu", **options)
seconds = now() - start - spent["loading"]
scores = warehouse.query("select logp_correct, logp_wrong, margin from predictions order by item_id, condition")
figures = {
    "seconds": seconds / done.n_items,
    "host": (seconds - spent["model"]) / done.n_items,
    "tokenizer": spent["tokenizer"] / done.n_items,
    "peak": 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]),
    "logps": scores.drop("margin").rows(),
    "margins": scores["margin"].to_list(),
    "run": warehouse.query("select * exclude (settings, versions, created_at) from runs").row(0, named=True),
}
print(json.dumps(figures))
