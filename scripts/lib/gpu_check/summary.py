"""What finished jobs come to: rows of a table, and the lines that say what failed."""

import re
from dataclasses import dataclass

from gpu_check.jobs import Job

# GoogleTest prints a line for each test, so a program that crashes is still counted.
GTEST_PASSED = re.compile(r"^\[       OK \] ", re.MULTILINE)
GTEST_FAILED = re.compile(r"^\[  FAILED  \] (\S+?)(?:, where .*)? \(\d+ ms\)$", re.MULTILINE)
GTEST_SKIPPED = re.compile(r"^\[  SKIPPED \] .* \(\d+ ms\)$", re.MULTILINE)
GTEST_STARTED = re.compile(r"^\[ RUN      \] (\S+)", re.MULTILINE)
PYTEST_TOTALS = re.compile(r"^(?:\d+ \w+(?:, )?)+ in [\d.]+s", re.MULTILINE)
PYTEST_FAILED = re.compile(r"^(?:FAILED|ERROR) (.+)", re.MULTILINE)
SANITIZER_FINDING = re.compile(r"^========= (?!COMPUTE-SANITIZER)(\S.*)", re.MULTILINE)


@dataclass
class Row:
    name: str
    passed: int
    skipped: int
    seconds: float  # Of the slowest job.
    problems: list[str]


def pytest_count(output: str, outcome: str) -> int:
    totals = "".join(PYTEST_TOTALS.findall(output)[-1:])
    return sum(map(int, re.findall(rf"(\d+) {outcome}", totals)))


def problems_of(job: Job) -> list[str]:
    if job.status == 0 and job.closing_text in job.output:
        return []
    failed: list[str] = GTEST_FAILED.findall(job.output) + PYTEST_FAILED.findall(job.output)
    where = "".join(f" in {test}" for test in GTEST_STARTED.findall(job.output)[-1:])
    if job.status is None:
        return [*failed, f"out of time{where}" if job.seconds else "out of time before its start"]
    if job.status < 0:
        return [*failed, f"ended by signal {-job.status}{where}"]
    last_line = job.output.strip().rpartition("\n")[2]
    causes: list[str] = failed + SANITIZER_FINDING.findall(job.output)[:1]
    return causes or [f"exit status {job.status}: {last_line}"]


def summarize(name: str, jobs: list[Job]) -> Row:
    def count(gtest: re.Pattern[str], outcome: str) -> int:
        return sum(len(gtest.findall(it.output)) + pytest_count(it.output, outcome) for it in jobs)

    return Row(
        name,
        passed=count(GTEST_PASSED, "passed"),
        skipped=count(GTEST_SKIPPED, "skipped"),
        seconds=max(job.seconds for job in jobs),
        problems=[problem for job in jobs for problem in problems_of(job)],
    )


def summarize_by_name(jobs: list[Job]) -> list[Row]:
    names = dict.fromkeys(job.name for job in jobs)
    return [summarize(name, [job for job in jobs if job.name == name]) for name in names]


def format_table(rows: list[Row], max_problems: int = 4) -> str:
    lines = [f"{'':<36}{'passed':>8}{'skipped':>8}{'seconds':>8}  result"]
    for row in rows:
        result = f"FAILED ({len(row.problems)})" if row.problems else "ok"
        lines.append(f"{row.name:<36}{row.passed:>8}{row.skipped:>8}{row.seconds:>8.0f}  {result}")
        lines += [f"    {text[:150]}" for text in list(dict.fromkeys(row.problems))[:max_problems]]
    return "\n".join(lines)
