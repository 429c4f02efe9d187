"""These tests need PyTorch, so scripts/lib/test-pytorch and scripts/real-models run them."""

import pytest


@pytest.fixture(autouse=True)
def _seed():
    pytest.importorskip("torch").manual_seed(0)
