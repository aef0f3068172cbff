"""Compiling tables, as an author would."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest


def assert_tables_fit(files, points=(10, 12)):
    """Compile these files in an A4 article that loads no package. Return the last log."""
    if not shutil.which("pdflatex") and not os.environ.get("CI"):
        pytest.skip("pdflatex is not on the PATH")
    assert files
    body = "".join(f"{Path(file).read_text('utf-8')}\\clearpage\n" for file in files)
    for size in points:
        opening = rf"\documentclass[a4paper,{size}pt]{{article}}\begin{{document}}"
        Path("article.tex").write_text(f"{opening}\n{body}\\end{{document}}\n", "utf-8")
        # A draft is typeset in full, but needs no font's outlines.
        command = ["pdflatex", "-draftmode", "-interaction=batchmode", "article.tex"]
        status = subprocess.run(command, capture_output=True, check=False).returncode
        log = Path("article.log").read_text("latin-1")
        faults = re.findall(r"(?m)^(?:!|Overfull|Missing character|.*Float too large).*", log)
        assert not faults, (size, faults)
        assert status == 0
    return log
