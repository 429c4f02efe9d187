"""Many clients at once, some killed. GRADWIRE_TEST_SOAK_SECONDS says for how long."""

import multiprocessing
import os
import random
import re
import time
from pathlib import Path

from tests.access.tenants import TOKENS
from tests.harness import PATIENCE_SECONDS, Server, wait_until
from tests.soak.worker import SHARES, TENANT_MEMORY_MIB, shared_objects, work

SECONDS = float(os.environ.get("GRADWIRE_TEST_SOAK_SECONDS", "5"))
CLIENTS = 32
MIB = 2**20
# For the libraries' threads and buffers, which the first calls bring in.
WARM_UP_BYTES = 32 * MIB
# How long the server remembers a request id. A soak longer than this waits until all are forgotten.
RETENTION_SECONDS = 600
# A sanitizer keeps memory of its own.
IS_SANITIZED = "TSAN_OPTIONS" in os.environ


def resident_bytes(server):
    """Without the pages of its programs' files, which come in as code is first run."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024


def total_of(metrics, prefix):
    return sum(value for name, value in metrics.items() if name.startswith(prefix))


def run_clients(server):
    """Returns how often each action was done, and how many clients were killed."""
    # Forking a process that has used gRPC is not safe.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.soak.worker"])
    is_over, done = context.RawValue("b"), context.RawArray("q", len(SHARES))
    chance = random.Random(0)

    def start():
        arguments = (server.address, chance.choice(list(TOKENS.values())), chance.getrandbits(32))
        process = context.Process(target=work, args=(*arguments, is_over, done), daemon=True)
        process.start()
        return process

    clients = [start() for _ in range(CLIENTS)]
    kills = 0
    end = time.monotonic() + SECONDS
    try:
        while time.monotonic() < end or not all(done):
            time.sleep(chance.uniform(0.2, 1.5))
            assert all(each.is_alive() for each in clients), server.log()[-20_000:]
            victim = clients.pop(chance.randrange(CLIENTS))
            victim.kill()
            victim.join()
            kills += 1
            clients.append(start())
        is_over.value = True
        for each in clients:
            each.join(PATIENCE_SECONDS)
            assert each.exitcode == 0, server.log()[-20_000:]
    finally:
        for each in clients:
            each.kill()
    return {action.__name__: count for action, count in zip(SHARES, done, strict=True)}, kills


def test_no_answer_is_wrong_and_all_memory_comes_back(tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("".join(f"{tenant} {token}\n" for tenant, token in TOKENS.items()))
    flags = [f"--token-file={tokens}", f"--tenant-memory-limit={TENANT_MEMORY_MIB}MiB"]
    flags += [f"--state-dir={tmp_path}/state", "--save-interval=1", "--idle-timeout=1"]
    with Server.on("cpu", "--threads=2", *flags) as server:
        baseline_bytes = resident_bytes(server)
        done, kills = run_clients(server)
        busy_bytes = resident_bytes(server)

        for token in TOKENS.values():
            with server.connect(token=token) as client:
                params, total, optimizer = shared_objects(client)
                assert set(params.fetch()["w"]) == {-params.version}
                assert set(total.fetch()["w"]) == {total.weight}
                for named in (optimizer, total, params):
                    named.release()
        for prefix in ("handles", "running_calls", "tenant_memory_used", "device_memory_reserved"):
            wait_until(lambda name=f"gradwire_{prefix}": total_of(server.metrics(), name) == 0)

        if SECONDS > RETENTION_SECONDS:
            time.sleep(RETENTION_SECONDS)
            wait_until(lambda: server.metrics()["gradwire_request_id_bytes"] == 0)
            time.sleep(5)  # For the next trim.
        metrics = server.metrics()
        assert total_of(metrics, 'gradwire_calls_total{code="INTERNAL"') == 0, server.log()
        cached_bytes = metrics["gradwire_plan_cache_bytes"] + metrics["gradwire_request_id_bytes"]
        allowed_bytes = baseline_bytes + WARM_UP_BYTES + cached_bytes
        try:
            wait_until(lambda: IS_SANITIZED or resident_bytes(server) < allowed_bytes)
        finally:
            print(
                f"{total_of(metrics, 'gradwire_calls_total'):.0f} calls, {kills} killed, {done}",
                f"Resident MiB: {baseline_bytes // MIB} at the start, "
                f"{busy_bytes // MIB} when busy, "
                f"{resident_bytes(server) // MIB} at the end, "
                f"with {cached_bytes / MIB:.0f} in caches",
                sep="\n",
            )
