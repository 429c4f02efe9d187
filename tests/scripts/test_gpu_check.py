import argparse
import os
import select

from gpu_check.jobs import Job, run_jobs
from gpu_check.run import seconds_kept_for
from gpu_check.summary import summarize_by_name


def shell(name, script, **fields):
    return Job(name, ["sh", "-c", script], **fields)


def rows_of(*jobs, parallel=1, limit_seconds=60):
    run_jobs(list(jobs), parallel, limit_seconds)
    return summarize_by_name(list(jobs))


def test_a_failure_does_not_hide_later_jobs():
    missing, failing, good = rows_of(
        Job("missing", ["/no/such/program"]),
        shell("failing", "echo out of luck; exit 3"),
        shell("good", "echo '[       OK ] A.B (1 ms)'"),
    )
    assert "/no/such/program" in missing.problems[0]
    assert failing.problems == ["exit status 3: out of luck"]
    assert (good.passed, good.problems) == (1, [])


def test_shards_share_a_row_that_names_the_failed_tests():
    failed = "[  FAILED  ] All/A.B/1, where GetParam() = 2 (3 ms)"
    (row,) = rows_of(
        shell("program", f"echo '[       OK ] A.C (1 ms)'; echo '{failed}'; exit 1"),
        shell("program", "echo '[       OK ] A.D (1 ms)'; echo '[  SKIPPED ] A.E (0 ms)'"),
    )
    assert (row.passed, row.skipped, row.problems) == (2, 1, ["All/A.B/1"])


def test_a_crash_names_the_running_test():
    (row,) = rows_of(shell("program", "echo '[ RUN      ] A.B'; kill -KILL $$"))
    assert row.problems == ["ended by signal 9 in A.B"]


def test_pytest_totals_are_read():
    output = "FAILED t.py::test_a - boom\n1 failed, 7 passed, 2 skipped in 0.51s"
    (row,) = rows_of(shell("pytest", f"echo '{output}'; exit 1"))
    assert (row.passed, row.skipped, row.problems) == (7, 2, ["t.py::test_a - boom"])


def test_a_program_that_the_sanitizer_did_not_run_has_failed():
    script = "echo '========= COMPUTE-SANITIZER'; echo '========= Error: no driver'"
    (row,) = rows_of(shell("memcheck", script, closing_text="[  PASSED  ]"))
    assert row.problems == ["Error: no driver"]


def test_the_time_limit_fails_running_and_waiting_jobs():
    running, waiting = rows_of(shell("a", "sleep 600"), shell("b", "true"), limit_seconds=0.5)
    assert running.problems == ["out of time"]
    assert waiting.problems == ["out of time before its start"]


def test_a_job_leaves_no_process_behind(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    rows_of(shell("parent", 'exec 3>"$PIPE"; sleep 600 &', environment={"PIPE": str(pipe)}))
    # The pipe hangs up once its last writer, the child, has gone.
    assert select.select([reader], [], [], 30)[0]
    os.close(reader)


def test_time_is_kept_only_for_stages_that_have_jobs():
    options = argparse.Namespace(minutes=7, stages=["pytest", "sets"], peers=None, simulated=False)
    assert seconds_kept_for(["sets"], options) == 168
    assert seconds_kept_for(options.stages, options) == 420
    options.simulated = True
    assert seconds_kept_for(["sets"], options) == 0
