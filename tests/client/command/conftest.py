import json
import subprocess

import pytest

from tests.harness import BIN, PATIENCE_SECONDS, Server, environment, run


class Command:
    """The `gradwire` command, aimed at one server."""

    def __init__(self, server):
        self.server = server

    def run(self, *arguments):
        return run(BIN / "gradwire", *arguments, GRADWIRE_SERVER=self.server.address)

    def start(self, *arguments, **options):
        variables = environment(GRADWIRE_SERVER=self.server.address)
        return subprocess.Popen([BIN / "gradwire", *arguments], env=variables, **options)

    def pipe(self, data, *arguments):
        """Runs it with `data` on standard input, and returns its JSON."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self.start(*arguments, "--json", **pipes) as process:
            return strict_json(process.communicate(data, PATIENCE_SECONDS)[0])

    def text(self, *arguments):
        finished = self.run(*arguments)
        assert (finished.returncode, finished.stderr) == (0, "")
        return finished.stdout

    def json(self, *arguments):
        return strict_json(self.text(*arguments, "--json"))

    def fails(self, exit_code, *arguments):
        """Returns the message, which must be the same in both of its forms."""
        finished = self.run(*arguments, "--json")
        assert finished.returncode == exit_code, finished.stdout + finished.stderr
        message = strict_json(finished.stdout)["error"]["message"]
        assert finished.stderr == f"gradwire: {message}\n"
        return message

    def names(self):
        return [each["name"] for each in self.json("list")["objects"]]


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.fixture(scope="session")
def command_server():
    """Apart from the other tests' server, since all its names are released after each test."""
    with Server.on("cpu") as running:
        yield running


@pytest.fixture
def gw(command_server, tmp_path, monkeypatch):
    """Runs in an empty folder."""
    monkeypatch.chdir(tmp_path)
    yield Command(command_server)
    objects = command_server.call("ListNames", page_size=1000).get("objects", [])
    if objects:
        command_server.call("Release", handles=[each["handle"] for each in objects])


@pytest.fixture
def safetensors():
    return pytest.importorskip("safetensors.numpy")
