"""These tests need PyTorch, which scripts/real-models installs. Each file skips without it."""

import pytest


@pytest.fixture(autouse=True)
def _seed():
    pytest.importorskip("torch").manual_seed(0)
