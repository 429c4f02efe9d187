"""The whole tutorial, which downloads distilgpt2."""

import pytest

from tests.tutorial import PAGE, check_tutorial

pytest.importorskip("transformers")


def test_the_tutorial_prints_what_it_says(cpu_server, tmp_path):
    check_tutorial(PAGE, cpu_server, tmp_path)
