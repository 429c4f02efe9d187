import pytest

import gradwire
from tests.flaky_proxy import FlakyProxy
from tests.harness import PATIENCE_SECONDS


@pytest.fixture
def proxy(cpu_server):
    with FlakyProxy(cpu_server) as running:
        yield running


@pytest.fixture
def proxied_client(proxy):
    """Its lease is too long to be renewed, so the next reply is always that of the test's call."""
    options = {"timeout_seconds": PATIENCE_SECONDS, "lease_seconds": 3600}
    with gradwire.connect(proxy.address, **options) as connected:
        yield connected


@pytest.fixture
def calls(cpu_server):
    """Counts the calls of a method that have succeeded since the test began."""
    before = cpu_server.metrics()

    def count(method):
        sample = f'gradwire_calls_total{{code="OK",method="{method}"}}'
        return cpu_server.metrics().get(sample, 0) - before.get(sample, 0)

    return count
