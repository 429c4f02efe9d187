import pytest

from tests.group.cluster import Cluster, size_on


@pytest.fixture(scope="session")
def cluster(device):
    """Shared by all the tests that leave its servers running."""
    with Cluster(size_on(device), device=device) as running:
        yield running


@pytest.fixture
def clients(cluster):
    with cluster.clients() as connected:
        yield connected
