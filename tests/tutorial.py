"""Runs the code of docs/tutorial.md, and compares what it prints with what the page says."""

import re
import sys

import pytest

from tests.harness import ROOT, run

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
WITHOUT_PYTORCH = PAGE[: PAGE.index("## Fine-tune a PyTorch model")]
_FIGURE = r"\b\d\.\d\d\b"


def check_tutorial(text, server, folder):
    """`folder` stands for the checkout."""
    (folder / "build").mkdir()
    (folder / "tests").symlink_to(ROOT / "tests")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    program = f"import os; os.chdir({str(folder)!r})\n"
    program += "".join(code for language, code in blocks if language == "python")
    finished = run(sys.executable, "-c", program, GRADWIRE_SERVER=server.address)
    assert finished.returncode == 0, finished.stderr

    printed, shown = finished.stdout, "".join(code for language, code in blocks if not language)
    assert re.sub(_FIGURE, "#", printed) == re.sub(_FIGURE, "#", shown) != ""
    # Training takes a slightly different course on each processor.
    found, expected = ([float(it) for it in re.findall(_FIGURE, each)] for each in (printed, shown))
    assert found == pytest.approx(expected, abs=0.03), printed
