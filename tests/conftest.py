import pytest

pytest.register_assert_rewrite("tests.harness")

from tests.harness import DEVICES, Server  # noqa: E402


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="session")
def server(device):
    """Shared by all tests. CUDA is simulated unless GRADWIRE_TEST_REAL_GPU=1."""
    with Server.on(device) as running:
        yield running


@pytest.fixture
def client(server):
    with server.connect() as connected:
        yield connected


@pytest.fixture(scope="session")
def cpu_server():
    """For tests in which the device plays no part."""
    with Server.on("cpu") as running:
        yield running


@pytest.fixture
def cpu_client(cpu_server):
    with cpu_server.connect() as connected:
        yield connected
