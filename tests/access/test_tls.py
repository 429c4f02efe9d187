"""TLS and mutual TLS, from Python and from the command, which is built on the C++ client."""

import shutil
import time

import grpc
import pytest

import gradwire
from tests.access.tenants import TOKENS, works
from tests.harness import BIN, LOOPBACK_FLAGS, PATIENCE_SECONDS, Server, run, wait_until

NAME = "gradwire.test"
SERVING = b"\x08\x01"


def server_flags(folder, name="server"):
    return [f"--tls-cert={folder}/{name}.crt", f"--tls-key={folder}/{name}.key"]


def tls(pem, authority="ca", own=None, name=NAME):
    files = {"cert_file": pem / f"{own}.crt", "key_file": pem / f"{own}.key"} if own else {}
    return gradwire.Tls(ca_file=pem / f"{authority}.crt", server_name=name, **files)


def command(server, *arguments, **variables):
    return run(BIN / "gradwire", "--server", server.address, *arguments, **variables)


def check_health(channel):
    return channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE_SECONDS)


def test_a_client_needs_tls_the_right_authority_the_right_name_and_a_token(pem, token_file):
    with Server.on("cpu", *server_flags(pem), f"--token-file={token_file}") as server:
        token = TOKENS["red"]
        assert works(server, tls=tls(pem), token=token)
        assert not works(server, token=token)
        assert not works(server, tls=True, token=token)
        assert not works(server, tls=tls(pem, "rogue"), token=token)
        assert not works(server, tls=tls(pem, name="another.test"), token=token)
        assert not works(server, tls=tls(pem), token="wrong")
        assert server.metrics()['gradwire_calls_total{code="UNAUTHENTICATED",method="GrantLease"}']
        assert '"UNAUTHENTICATED"' in server.log()

        authority = grpc.ssl_channel_credentials((pem / "ca.crt").read_bytes())
        options = [("grpc.ssl_target_name_override", NAME)]
        with grpc.secure_channel(server.address, authority, options) as without_token:
            assert check_health(without_token) == SERVING


def test_mutual_tls_admits_only_certificates_of_its_authority(pem):
    with Server.on("cpu", *server_flags(pem), f"--tls-client-ca={pem}/ca.crt") as server:
        assert works(server, tls=tls(pem, own="client"))
        assert not works(server, tls=tls(pem))
        assert not works(server, tls=tls(pem, own="rogue"))


def test_the_command_takes_certificates_and_a_token(pem, token_file, tmp_path):
    flags = [*server_flags(pem), f"--tls-client-ca={pem}/ca.crt", f"--token-file={token_file}"]
    secure = ["--tls-ca", pem / "ca.crt", "--tls-name", NAME]
    own = ["--tls-cert", pem / "client.crt", "--tls-key", pem / "client.key"]
    (tmp_path / "token").write_bytes(f"\ufeff{TOKENS['red']}\r\n".encode())
    with Server.on("cpu", *flags) as server:
        put = command(
            server, "put", "model", "w=[1,2]", *secure, *own, GRADWIRE_TOKEN=TOKENS["red"]
        )
        assert put.returncode == 0, put.stderr
        assert (
            "model"
            in command(server, "list", *secure, *own, "--token-file", tmp_path / "token").stdout
        )
        assert (
            command(server, "status", *secure, *own, GRADWIRE_TOKEN=TOKENS["blue"]).returncode == 0
        )
        assert "needs a token" in command(server, "status", *secure, *own).stderr
        assert command(server, "status", *secure, GRADWIRE_TOKEN=TOKENS["red"]).returncode == 3
        assert "not a PEM file" in command(server, "status", "--tls-ca", token_file).stderr


def test_a_renewed_certificate_is_served_without_a_restart(pem, tmp_path):
    def install(name):
        for suffix in ("crt", "key"):
            shutil.copy(pem / f"{name}.{suffix}", tmp_path / f"server.{suffix}")

    install("rogue")
    with Server.on("cpu", *server_flags(tmp_path)) as server:
        assert not works(server, tls=tls(pem))
        install("server")
        wait_until(lambda: works(server, tls=tls(pem)))


def test_files_that_turn_bad_leave_the_earlier_ones_in_force(pem, tmp_path):
    folder = shutil.copytree(pem, tmp_path / "pem")
    with Server.on("cpu", *server_flags(folder), f"--tls-client-ca={folder}/ca.crt") as server:
        for name, text in [
            ("ca.crt", "garbage"),
            ("server.key", (pem / "rogue.key").read_text()),
            ("server.crt", ""),
        ]:
            (folder / name).write_text(text)
            wait_until(lambda name=name: f"{name}' as " in server.log())
        time.sleep(2)  # gRPC looks once a second.
        assert works(server, tls=tls(pem, own="client"))


@pytest.mark.parametrize(
    ("certificate", "key", "message"),
    [
        ("missing.crt", "server.key", "missing.crt' as a PEM certificate: No such file"),
        ("server.key", "server.key", "as a PEM certificate"),
        ("server.crt", "client.key", "client.key' as the certificate's PEM key"),
    ],
)
def test_bad_certificates_stop_the_start(pem, certificate, key, message):
    flags = [f"--tls-cert={pem / certificate}", f"--tls-key={pem / key}"]
    result = run(BIN / "gradwire-server", *LOOPBACK_FLAGS, *flags)
    assert result.returncode == 1
    assert message in result.stderr


def test_probes_need_neither_tls_nor_a_token(pem, token_file):
    flags = [*server_flags(pem), f"--token-file={token_file}", "--health-listen=127.0.0.1:0"]
    with Server.on("cpu", *flags) as server:
        probe = [BIN / "gradwire-server", "--probe", f"--metrics-listen={server.metrics_address}"]
        assert run(*probe).returncode == 0
        with grpc.insecure_channel(server.health_address) as plain:
            assert check_health(plain) == SERVING
            for path in (
                "/gradwire.v1.GradwireService/GetServerInfo",
                "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
            ):
                with pytest.raises(grpc.RpcError) as caught:
                    plain.unary_unary(path)(b"", timeout=PATIENCE_SECONDS)
                assert caught.value.code().name == "UNIMPLEMENTED"
    assert run(*probe).returncode == 1
