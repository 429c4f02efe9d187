"""Servers with a state folder, and what is in it."""

import json
from contextlib import contextmanager, suppress

from tests.harness import Server

DAMAGED = "gradwire_damaged_objects"


def flags(folder, interval=0):
    return f"--state-dir={folder}", f"--save-interval={interval}"


@contextmanager
def until_killed(server, **options):
    """Ends the server with SIGKILL, so that it saves nothing more."""
    try:
        with server.connect(retry_seconds=0, **options) as client:
            yield client
    finally:
        server.process.kill()
        with suppress(AssertionError):  # The harness expects a clean exit.
            server.__exit__()


@contextmanager
def serving(folder, *more_flags, device="cpu"):
    """One run of a server, which ends in a crash."""
    server = Server.on(device, *flags(folder), *more_flags)
    with until_killed(server) as client:
        yield server, client


def manifests(folder, tenant="default"):
    return sorted((folder / tenant).glob("*-manifest-?.json"))


def file_of(folder, name):
    objects = json.loads(manifests(folder)[-1].read_text())["state"]["objects"]
    (entry,) = (each for each in objects if each.get("name") == name)
    return folder / "default" / entry["file"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip_bit(path, position=-1):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)
