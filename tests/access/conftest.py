import subprocess

import pytest

from tests.access.tenants import TOKENS
from tests.harness import Server


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "tokens"
    path.write_text("".join(f"{tenant} {token}\n" for tenant, token in TOKENS.items()))
    return path


@pytest.fixture
def shared_server(token_file, tmp_path):
    with Server.on("cpu", f"--token-file={token_file}", f"--state-dir={tmp_path}/state") as running:
        yield running


@pytest.fixture(scope="session")
def pem(tmp_path_factory):
    """Holds NAME.crt and NAME.key. `ca` signed `server` and `client`; `rogue` is its own."""
    folder = tmp_path_factory.mktemp("pem")
    for name, signer in {"ca": None, "rogue": None, "server": "ca", "client": "ca"}.items():
        command = (
            "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
            f" -subj /CN={name} -addext subjectAltName=DNS:gradwire.test"
            f" -keyout {name}.key -out {name}.crt"
        )
        if signer:
            command += f" -CA {signer}.crt -CAkey {signer}.key"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder
