"""The tutorial, up to its part on PyTorch. tests/pytorch runs the whole."""

from pathlib import Path

import pytest

from tests.harness import REAL_GPU
from tests.tutorial import WITHOUT_PYTORCH, check_tutorial


@pytest.mark.skipif(
    REAL_GPU and not Path("/usr/share/datasets/fashion-mnist").is_dir(),
    reason="this GPU host lacks Fashion-MNIST",
)
def test_the_tutorial_prints_what_it_says(cpu_server, tmp_path):
    check_tutorial(WITHOUT_PYTORCH, cpu_server, tmp_path)
