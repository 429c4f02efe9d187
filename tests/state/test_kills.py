"""SIGKILL at random moments of saving and stepping. GRADWIRE_TEST_KILLS says how often."""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import gradwire
from tests.harness import Server
from tests.state.support import DAMAGED, flags, manifests, until_killed
from tests.state.training import Job

KILLS = int(os.environ.get("GRADWIRE_TEST_KILLS", "12"))
ROWS = 20_000
RULES = ["adamw", "sgd"]


def repeat_until_killed(work):
    try:
        while True:
            work()
    except gradwire.Error as error:
        if error.reason:  # The server itself refused.
            raise


def run_and_kill(server, client, jobs, seconds):
    """Returns the positions that the last acknowledged save must have reached."""
    acknowledged = [job.position for job in jobs]

    def save():
        positions = [job.position for job in jobs]
        client.save()
        acknowledged[:] = positions

    with ThreadPoolExecutor(len(jobs) + 1) as threads:
        loops = [save, *(job.advance for job in jobs)]
        running = [threads.submit(repeat_until_killed, loop) for loop in loops]
        time.sleep(seconds)
        server.process.kill()
    for each in running:
        each.result()
    return acknowledged


def test_kills_lose_no_acknowledged_save_and_tear_nothing(tmp_path, cpu_client):
    chance = random.Random(0)
    acknowledged = [0] * len(RULES)
    interrupted_saves = 0
    with contextlib.ExitStack() as cleanup:
        uninterrupted = [Job(cpu_client, rule, ROWS) for rule in RULES]
        for job in uninterrupted:
            for named in (job.params, job.optimizer, job.total, job.graph):
                cleanup.callback(named.release)
        for kills in range(KILLS + 1):
            server = Server.on("cpu", *flags(tmp_path, interval=0.05))
            with until_killed(server) as client:
                assert server.metrics()[DAMAGED] == 0, server.log()
                jobs = [Job(client, rule, ROWS) for rule in RULES]
                for job, twin, least in zip(jobs, uninterrupted, acknowledged, strict=True):
                    assert job.position >= max(least, twin.position)
                    twin.advance(job.position - twin.position)
                    assert job.digest() == twin.digest()
                if kills == KILLS:
                    break
                acknowledged = run_and_kill(server, client, jobs, chance.uniform(0.02, 0.25))
            files = len(list(tmp_path.glob("*/*.safetensors")))
            interrupted_saves += files > 4 * len(RULES) or len(manifests(tmp_path)) != 2
    print(f"{interrupted_saves} of {KILLS} kills cut a save short; calls saved: {acknowledged}")
    assert interrupted_saves > 0
