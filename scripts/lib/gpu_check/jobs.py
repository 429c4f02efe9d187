"""Runs commands side by side, within a time limit."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Job:
    name: str  # Jobs of one name share a row in the summary.
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)  # Added to this process's.
    closing_text: str = ""  # Without it the job failed, whatever its status.
    # None where time ran out, before the job started or while it ran.
    status: int | None = None
    output: str = ""
    seconds: float = 0.0


class RunningJob:
    def __init__(self, job: Job, output: Path) -> None:
        self._job = job
        self._output = output
        self._start = time.monotonic()
        with output.open("wb") as file:
            self.process = subprocess.Popen(
                # Through env, a missing program is the job's failure like any other.
                [
                    "env",
                    *(f"{key}={value}" for key, value in job.environment.items()),
                    *job.command,
                ],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def end(self) -> None:
        """Also ends the processes that the job started, such as servers."""
        self._job.status = self.process.poll()
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._job.seconds = time.monotonic() - self._start
        self._job.output = self._output.read_text(errors="replace")


def run_jobs(jobs: list[Job], parallel: int, limit_seconds: float) -> None:
    """Starts the jobs in order, and fills in their results."""
    deadline = time.monotonic() + limit_seconds
    waiting = jobs[::-1]
    running: list[RunningJob] = []
    with tempfile.TemporaryDirectory() as folder:
        try:
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < parallel:
                    running.append(RunningJob(waiting.pop(), Path(folder, str(len(waiting)))))
                time.sleep(0.02)
                for finished in [job for job in running if job.process.poll() is not None]:
                    running.remove(finished)
                    finished.end()
        finally:
            for unfinished in running:
                unfinished.end()
