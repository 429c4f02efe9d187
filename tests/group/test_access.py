"""Who may take part."""

import subprocess

import grpc
import pytest

import gradwire
from tests.access.tenants import TOKENS
from tests.group.cluster import Cluster, outcomes, reasons, together
from tests.group.faults import assert_a_repeat_gives_the_sum, shard_of
from tests.harness import PATIENCE_SECONDS, ROOT, refused


def write_tokens(path, tokens):
    path.write_text("".join(f"{tenant} {token}\n" for tenant, token in tokens.items()))


@pytest.fixture
def guarded(tmp_path):
    """The files differ in all but their meaning."""
    write_tokens(tmp_path / "tokens-0", TOKENS)
    (tmp_path / "tokens-1").write_text(
        "# note\r\n" + "\r\n".join(f"{it}\t{TOKENS[it]}" for it in reversed(TOKENS))
    )
    with Cluster(2, f"--token-file={tmp_path}/tokens-{{rank}}") as running:
        yield running


def test_only_one_tenants_calls_meet(guarded):
    with guarded.clients(token=TOKENS["red"]) as red, guarded.clients(token=TOKENS["blue"]) as blue:
        reds, blues = (
            [shard_of(it, rank, 8) for rank, it in enumerate(each)] for each in (red, blue)
        )
        results = outcomes(lambda it: it.all_reduce(timeout_seconds=0.3), [reds[0], blues[1]])
        assert reasons(results) == ["PEER_FAILED"] * 2
        together(assert_a_repeat_gives_the_sum, [reds, blues])


@pytest.mark.parametrize(
    "header",
    [None, "Peer ", "Peer " + "0" * 64, f"Bearer {TOKENS['red']}", f"Peer {TOKENS['red']}"],
)
def test_no_client_can_read_the_peers_notes(guarded, header):
    read = guarded.servers[0].channel.unary_unary("/gradwire.peer.PeerService/ReadNote")
    with pytest.raises(grpc.RpcError) as caught:
        read(b"", metadata=[("authorization", header)] if header else [], timeout=PATIENCE_SECONDS)
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_server_with_other_tokens_is_no_peer(tmp_path):
    write_tokens(tmp_path / "tokens-0", TOKENS)
    write_tokens(tmp_path / "tokens-1", {"red": TOKENS["red"]})
    with (
        Cluster(2, f"--token-file={tmp_path}/tokens-{{rank}}") as cluster,
        cluster.clients(token=TOKENS["red"]) as clients,
        refused("UNAVAILABLE", "PEER_FAILED", "rank 1 .* the same tokens"),
    ):
        shard_of(clients[0], 0, 8).all_reduce()


@pytest.mark.parametrize(
    "check", ["token-file={0}/server/tokens", "tls-client-ca={0}/server/tls.crt"]
)
def test_peers_meet_over_tls_and_check_one_anothers_certificates(tmp_path, check):
    for name in ("own", "strangers"):
        subprocess.run([ROOT / "deploy" / "make-secrets", tmp_path / name], check=True)
    own = tmp_path / "own"
    cert, key = own / "server" / "tls.crt", own / "server" / "tls.key"
    options = {
        "tls": gradwire.Tls(ca_file=cert, cert_file=cert, key_file=key),
        "token": (own / "token").read_text().strip(),
    }
    with Cluster(2, f"--tls-cert={cert}", f"--tls-key={key}", "--" + check.format(own)) as cluster:
        with cluster.clients(**options) as clients:
            assert_a_repeat_gives_the_sum(
                [shard_of(it, rank, 8) for rank, it in enumerate(clients)]
            )
        cluster.kill(0)
        cluster.start(0, f"--peer-ca={tmp_path}/strangers/server/tls.crt")
        with (
            cluster.servers[0].connect(**options) as client,
            refused("UNAVAILABLE", "PEER_FAILED", "rank 1 .* cannot be reached"),
        ):
            shard_of(client, 0, 8).all_reduce()
