"""Each contender is a worker process that answers a line of JSON with a line of JSON.

describe                                       -> version
load (name, kind, text, model, params, inputs)
first                                          -> first_ms; for Gradwire also compile_ms
answer (folder)                                -> files, which it puts in that folder
time (seconds, min_calls)                      -> call_ms; for Gradwire also compute_ms, launches
measure_limits (size, count), for a peer       -> gflop_per_s, gb_per_s
gpu_memory, for a peer                         -> used_bytes, peak_bytes
crowd (clients, driver, warm_up_seconds,
       seconds), not for a peer                -> call_ms, seconds
transfer (bytes), also for the empty server    -> upload_ms, download_ms, fresh_download_ms

A worker that fails says why on standard error, and exits.
"""

import json
import re
import select
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / "build" / "bin"

GRADWIRE = "gradwire"
# A call, and a message on an open stream, to a server that does nothing.
EMPTIES = EMPTY_RPC, EMPTY_STEP = "empty-rpc", "empty-step"
PEERS = ("eager", "compile", "jax")

# torch.compile can take minutes for a real model.
REPLY_TIMEOUT_SECONDS = 600


class WorkerError(Exception):
    pass


def memory_bytes(process: int | str, field: str) -> int:
    """VmRSS is what the process holds now, and VmHWM the most that it has held."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


class Process:
    def __init__(self, *command: str | Path) -> None:
        self._log = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115
        self._process = subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
        )
        self.pid = self._process.pid

    def ask(self, request: dict[str, Any]) -> Any:
        assert self._process.stdin
        # A dead worker is reported below, with its last words.
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        return json.loads(self.read_line(REPLY_TIMEOUT_SECONDS + request.get("seconds", 0)))

    def read_line(self, timeout_seconds: float) -> str:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], timeout_seconds)[0]:
            raise WorkerError(f"no answer in {timeout_seconds:.0f} s")
        if line := self._process.stdout.readline():
            return line.decode()
        status = self._process.wait()
        last_line = self.log().strip().rpartition("\n")[2]
        raise WorkerError(f"exit status {status}: {last_line}")

    def log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._log.close()


class Server(Process):
    def __init__(self, device: str, *flags: str, listen: str = "127.0.0.1:0") -> None:
        ports = [f"--listen={listen}", "--metrics-listen=127.0.0.1:0"]
        super().__init__(BIN / "gradwire-server", *ports, f"--device={device}", *flags)

    def address(self) -> str:
        """Waits for the server to start. Call it once."""
        line = self.read_line(REPLY_TIMEOUT_SECONDS)
        self._addresses = dict(re.findall(r"(\w+)=(\S+)", line))
        return str(self._addresses["grpc"])

    def metric(self, name: str) -> float:
        with closing(HTTPConnection(self._addresses["metrics"])) as connection:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        return float(re.findall(rf"^{name} (.*)", page, re.MULTILINE)[0])


class Worker:
    """Starts when first asked, and again after a failure."""

    def __init__(self, name: str, device: str) -> None:
        self._name = name
        self._device = device
        self._processes: list[Process] = []  # The last one takes the commands.

    def ask(self, command: str, **arguments: Any) -> Any:
        try:
            if not self._processes:
                self._processes.append(Process(*self._command()))
            return self._processes[-1].ask({"command": command, **arguments})
        except (WorkerError, OSError) as error:
            sys.stderr.writelines(process.log() for process in self._processes)
            self.close()
            raise WorkerError(str(error)) from error

    def restart_peak_memory(self) -> int:
        """Returns the bytes that the process which computes now holds on its device."""
        computer = self._processes[0]
        if self._device == "cpu":
            with suppress(OSError):  # Some sandboxes lack it, and the peak then has the loading.
                Path(f"/proc/{computer.pid}/clear_refs").write_text("5")
            return memory_bytes(computer.pid, "VmRSS")
        if isinstance(computer, Server):
            return int(computer.metric("gradwire_device_memory_used_bytes"))
        return int(self.ask("gpu_memory")["used_bytes"])

    def peak_memory_bytes(self) -> int:
        computer = self._processes[0]
        if self._device == "cpu":
            return memory_bytes(computer.pid, "VmHWM")
        if isinstance(computer, Server):  # Its pool keeps what a call has freed.
            return int(computer.metric("gradwire_device_memory_reserved_bytes"))
        return int(self.ask("gpu_memory")["peak_bytes"])

    def close(self) -> None:
        while self._processes:
            self._processes.pop().close()

    def _command(self) -> list[str | Path]:
        if self._name in PEERS:
            return [sys.executable, "-m", "bench.peers", self._name, self._device]
        target = self._name if self._name in EMPTIES else self._start_server()
        return [BIN / "gradwire-bench-worker", target]

    def _start_server(self) -> str:
        server = Server(self._device)
        self._processes.append(server)
        return server.address()
