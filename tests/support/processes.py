"""Commands in processes of their own, to be killed, interrupted or starved."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from pathlib import Path

# Jobs fork from a server that has done the slow imports, so a random moment falls in the work.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        "agreebase.ingest.scoring.registry",
        "agreebase.ingest.jobs.add",
        "agreebase.analyses.probes.probe",
        "agreebase.cli.main",
        "transformers.models.llama.modeling_llama",
        "transformers.models.auto.tokenization_auto",
        "transformers.models.auto.modeling_auto",
        "support.processes",
    ]
)


def _command(words, folder, log, prepare):
    from agreebase.cli.main import main

    os.chdir(folder)
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stdout = sys.stderr = Path(log).open("a", buffering=1)  # noqa: SIM115
    if prepare:
        prepare()
    main(words)


class Job:
    def __init__(self, *words, folder=".", prepare=None):
        self.log = Path(folder, f"{time.monotonic_ns()}.log").resolve()
        self.log.touch()
        self.process = processes.Process(
            target=_command, args=(list(map(str, words)), Path(folder).resolve(), self.log, prepare)
        )
        self.process.start()

    def wait(self, status=0):
        self.process.join(180)
        assert self.process.exitcode == status, self.log.read_text()
        assert "Traceback" not in self.log.read_text()
        return self.log.read_text()


def until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def limit_file_sizes():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
