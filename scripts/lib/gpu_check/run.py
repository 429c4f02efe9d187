"""Runs Gradwire's tests on this host's GPU, then under compute-sanitizer, then the benchmark."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path

from gpu_check.jobs import Job, run_jobs
from gpu_check.summary import Row, format_table, summarize_by_name

ROOT = Path(__file__).resolve().parents[3]
TOOLKIT = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
CORES = len(os.sched_getaffinity(0))

# Each tool's own flags.
SANITIZERS: dict[str, list[str]] = {
    "memcheck": [],
    "racecheck": [],
    # A call's results come back as one copy, with the unwritten gaps that align them.
    "initcheck": ["--check-api-memory-access=no"],
    "synccheck": [],
}
SIMULATED = "SIMULATED: this proves the bundle, and says nothing about a real GPU or about speed."


def gtest_job(program: Path, shard: int, shard_count: int, test_filter: str) -> Job:
    return Job(
        program.name,
        [str(program), f"--gtest_filter={test_filter}"],
        {"GTEST_TOTAL_SHARDS": str(shard_count), "GTEST_SHARD_INDEX": str(shard % shard_count)},
        # compute-sanitizer can return 0 for a program that it failed to run.
        closing_text="[  PASSED  ]",
    )


def gtest_programs(options: argparse.Namespace) -> list[Path]:
    return [
        path for path in sorted(ROOT.glob("build/tests/bin/*")) if path.name in options.programs
    ]


def test_jobs(options: argparse.Namespace) -> list[Job]:
    # Most of a test's time goes to compiling kernels, which the cores can share. The count is odd
    # because tests alternate between the two devices.
    shard_count = CORES // 2 | 1
    return [
        gtest_job(program, shard, shard_count, options.filter)
        for program in gtest_programs(options)
        for shard in range(shard_count)
    ]


def pytest_jobs(options: argparse.Namespace) -> list[Job]:
    return [
        Job(
            f"pytest {file.parent.relative_to(ROOT)}",
            [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(file)],
            {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"},
        )
        for file in sorted(ROOT.glob("tests/**/test_*.py"))
    ]


def sanitizer_jobs(options: argparse.Namespace) -> list[Job]:
    """Each tool takes different shards, so that together they reach more of the tests."""
    shard_count = 16
    shards_each = max(1, round(shard_count * options.sanitizer_share))
    sanitizer = shutil.which("compute-sanitizer") or str(TOOLKIT / "bin" / "compute-sanitizer")
    # Some tests make a call fail on purpose, and a shard may hold none that uses the GPU.
    flags = ["--error-exitcode=86", "--report-api-errors=no", "--require-cuda-init=no"]
    without_cpu = options.filter + (":" if "-" in options.filter else "-") + "*/cpu"
    jobs = []
    for index, tool in enumerate(options.sanitizers):
        for program in gtest_programs(options):
            for shard in range(index * shards_each, (index + 1) * shards_each):
                job = gtest_job(program, shard, shard_count, without_cpu)
                job.name = tool
                job.command[:0] = [sanitizer, f"--tool={tool}", *flags, *SANITIZERS[tool]]
                jobs.append(job)
    return jobs


# The others need more packages than the host has, or take torch.compile minutes.
QUICK_WORKLOADS = [
    "gaussian",
    "flat",
    "broadcast",
    "policy",
    "embedding",
    "mlp",
    "transformer",
    "unet",
]


def bench_jobs(options: argparse.Namespace) -> list[Job]:
    command = [sys.executable, "-m", "bench", "--device=cuda", f"--json={options.logs}/bench.json"]
    command += ["--seconds", str(options.bench_seconds)]
    command += ["--workloads", *(options.workloads or QUICK_WORKLOADS)]
    if options.simulated:
        command += ["--size=tiny", "--peers=none"]
    elif options.peers:
        command += ["--peers", *options.peers]
    # The output goes into the summary, so the peers' warnings and tracebacks go elsewhere.
    divert_errors = ["sh", "-c", 'exec "$@" 2>"$0"', str(options.logs / "bench-errors.log")]
    return [Job("bench", [*divert_errors, *command])]


def sets_jobs(options: argparse.Namespace) -> list[Job]:
    has_pytorch = not options.simulated and options.peers != ["none"]
    command = [sys.executable, "-m", "bench.sets", "--device=cuda"]
    return [Job("sets", command)] if has_pytorch else []


# Each stage's jobs, and the share of the time that is kept for it.
STAGES: dict[str, tuple[Callable[[argparse.Namespace], list[Job]], int]] = {
    "tests": (test_jobs, 5),
    "pytest": (pytest_jobs, 3),
    "sanitizer": (sanitizer_jobs, 4),
    "sets": (sets_jobs, 2),
    "bench": (bench_jobs, 5),
}


def seconds_kept_for(stages: list[str], options: argparse.Namespace) -> float:
    shares = sum(STAGES[stage][1] for stage in stages if STAGES[stage][0](options))
    return float(options.minutes * 60 * shares / sum(STAGES[each][1] for each in options.stages))


def parse_options() -> argparse.Namespace:
    programs = sorted(path.name for path in ROOT.glob("build/tests/bin/*"))
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    add("--minutes", type=float, help="the limit for the whole run (default: 8, or 20 simulated)")
    add("--logs", type=Path, default=ROOT / "logs", metavar="FOLDER")
    add("--programs", nargs="+", choices=programs, default=programs)
    add("--filter", default="*", help="a GoogleTest filter, for the tests and the sanitizer")
    add("--sanitizers", nargs="+", choices=SANITIZERS, default=list(SANITIZERS))
    add("--sanitizer-share", type=float, default=0.25, help="of the tests, for each tool")
    add("--workloads", nargs="+", help="the benchmark's")
    add("--peers", nargs="+", help="the benchmark's: eager, compile, jax or none")
    add("--bench-seconds", type=float, default=0.5, help="for each contender and workload")
    add("--simulated", action="store_true", help="use the CUDA simulator, to prove the bundle")
    options = parser.parse_args()
    if not 0 < options.sanitizer_share <= 1:
        parser.error("--sanitizer-share must be above 0, and at most 1")
    if options.minutes is None:
        options.minutes = 20 if options.simulated else 8
    options.logs = options.logs.resolve()
    return options


def prepend_paths(variable: str, *folders: Path) -> None:
    paths = [*map(str, folders), os.environ.get(variable, "")]
    os.environ[variable] = os.pathsep.join(filter(None, paths))


def prepare_environment(simulated: bool) -> None:
    """The bundle's own libraries are found by run path, so the host's Python never sees them."""
    os.chdir(ROOT)
    prepend_paths("PYTHONPATH", ROOT / "client" / "python", ROOT / "site")
    os.environ["PYTHONUNBUFFERED"] = "1"
    if not simulated:
        os.environ["GRADWIRE_TEST_REAL_GPU"] = "1"
    # NVIDIA's wheels come first: the peers load those, and must not be given a mixture.
    wheels = Path(sysconfig.get_path("platlib")) / "nvidia" / "cu13" / "lib"
    folders = [path for path in (wheels, TOOLKIT / "lib64") if any(path.glob("lib*.so.13"))]
    folders += wheels.parents[1].glob("nccl/lib")
    prepend_paths("LD_LIBRARY_PATH", *folders)


def describe_gpu() -> str:
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        return "GPU: " + subprocess.check_output(query, text=True, timeout=20).strip()
    except (OSError, subprocess.SubprocessError) as error:
        return f"GPU: unknown, as nvidia-smi failed: {error}"


def run_stage(stage: str, options: argparse.Namespace, limit_seconds: float) -> list[Job]:
    jobs = STAGES[stage][0](options)
    # The pytest suites start their servers under the simulator themselves.
    if options.simulated and stage != "pytest":
        for job in jobs:
            job.command.insert(0, str(ROOT / "scripts" / "with-cuda-sim"))
    run_jobs(jobs, CORES, limit_seconds)
    with (options.logs / f"{stage}.log").open("w") as log:
        for job in jobs:
            print(f"#### {job.environment} {' '.join(job.command)}", file=log)
            print(f"{job.output}#### status {job.status} in {job.seconds:.1f} s\n", file=log)
    return jobs


def main() -> int:
    options = parse_options()
    # As an exception, a request to stop also ends the running jobs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A little is kept for writing the summary.
    deadline = time.monotonic() + options.minutes * 60 * 0.98
    options.logs.mkdir(parents=True, exist_ok=True)
    prepare_environment(options.simulated)

    stages = [stage for stage in STAGES if stage in options.stages]
    report = [SIMULATED if options.simulated else describe_gpu()]
    if options.simulated and "sanitizer" in stages:
        stages.remove("sanitizer")
        report.append("compute-sanitizer needs a real GPU, and did not run.")

    rows: list[Row] = []
    for index, stage in enumerate(stages):
        limit_seconds = deadline - time.monotonic() - seconds_kept_for(stages[index + 1 :], options)
        print(f"==> {stage}, within {limit_seconds:.0f} s", flush=True)
        jobs = run_stage(stage, options, limit_seconds)
        stage_rows = summarize_by_name(jobs)
        rows += stage_rows
        if stage in ("sets", "bench"):
            report += [job.output.strip() for job in jobs]
        elif not any(row.passed or row.problems for row in stage_rows):
            rows.append(Row(stage, 0, 0, 0, ["no test ran"]))

    summary = "\n\n".join([*report, format_table(rows), f"Logs: {options.logs}"])
    (options.logs / "summary.txt").write_text(summary + "\n")
    print(summary)
    return 1 if any(row.problems for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
