"""Leases, idle objects and release."""

import numpy as np

from tests.harness import Server, refused, wait_until

TENSORS = [{"name": "w", "tensor": {"shape": [1000], "floats": [1] * 1000}}]


def test_a_lease_that_expires_frees_what_it_owns(server, client):
    before = client.info()
    lease = server.call("GrantLease", ttl="1s")["lease"]
    created = server.call("CreateParameters", tensors=TENSORS, lifetime={"lease": lease})
    wait_until(lambda: client.info() == before)
    with refused("NOT_FOUND", "HANDLE_NOT_FOUND", "expired"):
        server.call("Describe", handle=created["parameters"])
    with refused("NOT_FOUND", "LEASE_NOT_FOUND", "lease"):
        server.call("KeepLeaseAlive", lease=lease)


def test_closing_a_client_frees_its_objects_and_no_others(server, client):
    mine = client.parameters({"w": 1.0})
    before = client.info()
    with server.connect() as other:
        theirs = other.parameters({"w": np.ones(10_000)})
        assert client.info().memory_used_bytes >= before.memory_used_bytes + 80_000
    assert client.info() == before
    assert mine.fetch() == {"w": 1}
    with refused("NOT_FOUND", "HANDLE_NOT_FOUND", ""):
        server.call("Describe", handle=theirs.handle)


def test_an_object_with_no_lease_ends_when_idle():
    with Server.on("cpu", "--idle-timeout=0.2") as server, server.connect() as client:
        leased = client.parameters({"w": 1.0})
        server.call("CreateParameters", tensors=TENSORS)
        wait_until(lambda: client.info().handle_count == 1)
        assert leased.fetch() == {"w": 1}


def test_releasing_twice_is_harmless(client):
    before = client.info()
    params = client.parameters({"w": np.ones(10_000)})
    params.release()
    params.release()
    assert client.info() == before


def test_a_handle_means_nothing_to_another_run_of_the_server(cpu_client):
    graph = cpu_client.graph("y = 1")
    with Server.on("cpu") as other, refused("NOT_FOUND", "HANDLE_NOT_FOUND", ""):
        other.call("Describe", handle=graph.handle)
