import platform
import re
import sys
from pathlib import Path

import numpy as np

from tests.harness import ROOT, Server, assert_tensors
from tests.packaging.support import names_in, output_of

GLIBC = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|nss_\w+)\.so")


def foreign_libraries(listing, tree):
    """Those that come from neither the archive nor the C library."""
    paths = {Path(path).resolve() for path in re.findall(r"/.*\.so[.\d]*", listing)}
    assert any(path.is_relative_to(tree) for path in paths)
    return {path for path in paths if not path.is_relative_to(tree) and not GLIBC.match(path.name)}


def test_the_archive_serves_from_any_folder_with_its_own_libraries(tmp_path, version, monkeypatch):
    name = f"gradwire-{version}-linux-{platform.machine()}"
    output_of(sys.executable, ROOT / "scripts" / "lib" / "release_archive.py", "release")
    output_of("tar", "xf", f"release/{name}.tar.gz")
    tree = (tmp_path / name).rename(tmp_path / "moved, with an accént")
    command = tmp_path / "linked"
    command.symlink_to(tree / "bin" / "gradwire")

    monkeypatch.setattr("tests.harness.BIN", tree / "bin")
    with Server.on("cpu") as server, server.connect() as client:
        # The two types go to different libraries.
        for dtype in (np.float32, np.float64):
            x = np.ones((96, 96), dtype)
            result = client.graph("loss = sum(x @ w)").gradient(
                client.parameters({"w": x}), {"x": x}
            )
            assert_tensors(result.grads.fetch(), {"w": 96 * x})
        assert version in output_of(command, "status", GRADWIRE_SERVER=server.address)
        assert (
            foreign_libraries(Path(f"/proc/{server.process.pid}/maps").read_text(), tree) == set()
        )
    assert foreign_libraries(output_of(command, LD_TRACE_LOADED_OBJECTS="1"), tree) == set()

    documents = tree / "share" / "doc" / "gradwire"
    assert (documents / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    third_party = documents / "third-party"
    sources = dict(
        re.findall(r"^(\S+): (\S+)=", (third_party / "README").read_text(), re.MULTILINE)
    )
    assert {"abseil", "cli11", "grpc", "onednn", "openblas", "zlib"} <= set(sources.values())
    assert names_in(third_party, "*.txt") == sorted(f"{package}.txt" for package in sources)
    assert "Apache License" in (third_party / "common-licenses" / "Apache-2.0").read_text()
