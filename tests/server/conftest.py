import pytest

from tests.server.stubs import scalars


@pytest.fixture
def lease(server):
    granted = server.call("GrantLease", ttl="3600s")["lease"]
    yield granted
    server.call("RevokeLease", lease=granted)


@pytest.fixture
def model(server, lease):
    """The handles of a parameter set with the scalar `w`, and of an accumulator for it."""
    owned = {"lifetime": {"lease": lease}}
    parameters = server.call("CreateParameters", tensors=scalars(w=1), **owned)["parameters"]
    return parameters, server.call("CreateAccumulator", parameters=parameters, **owned)["gradients"]
