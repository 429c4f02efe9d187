"""Real servers that form a group on loopback."""

import contextlib
import random
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import gradwire
from tests.harness import PATIENCE_SECONDS, REAL_GPU, WITH_CUDA, Server


def size_on(device):
    """Two ranks can't share a real GPU."""
    if device == "cuda" and REAL_GPU:
        return len(subprocess.check_output(["nvidia-smi", "--list-gpus"], text=True).splitlines())
    return 3 if device == "cpu" else 2


def free_address():
    """Below the ports that the system gives to connections, so it stays free over a restart."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"


def outcomes(call, items):
    """Calls on all at once. Gives each one's result, or its error."""

    def attempt(item):
        try:
            return call(item)
        except gradwire.Error as error:
            return error

    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(attempt, items))


def together(call, items):
    results = outcomes(call, items)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def reasons(results):
    return [each.reason if isinstance(each, gradwire.Error) else "OK" for each in results]


class Cluster:
    """`{rank}` in a flag stands for each server's own."""

    def __init__(self, size, *flags, device="cpu", addresses=None):
        self.addresses = addresses or [free_address() for _ in range(size)]
        self.flags, self.device = flags, device
        self.servers = [None] * size
        try:
            together(self.start, range(size))
        except BaseException:
            self.__exit__()
            raise

    def wrapper(self, rank):
        return WITH_CUDA if self.device == "cuda" else []

    def start(self, rank, *more_flags):
        device = f"cuda:{rank}" if self.device == "cuda" and REAL_GPU else self.device
        self.servers[rank] = Server(
            f"--device={device}",
            f"--peers={','.join(self.addresses)}",
            f"--rank={rank}",
            "--metrics-listen=127.0.0.1:0",
            *(flag.replace("{rank}", str(rank)) for flag in (*self.flags, *more_flags)),
            wrapper=self.wrapper(rank),
        )

    def kill(self, rank):
        server, self.servers[rank] = self.servers[rank], None
        server.process.kill()
        with contextlib.suppress(AssertionError):  # Of its exit code.
            server.__exit__()

    @contextlib.contextmanager
    def clients(self, **options):
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(server.connect(**options)) for server in self.servers]

    def connect(self, **options):
        return gradwire.connect_group(self.addresses, timeout_seconds=PATIENCE_SECONDS, **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with contextlib.ExitStack() as stack:
            for server in filter(None, self.servers):
                server.process.send_signal(signal.SIGCONT)
                stack.enter_context(server)
