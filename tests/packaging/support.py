from tests.harness import run


def output_of(*command, **variables):
    finished = run(*command, **variables)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def names_in(folder, pattern="*"):
    return sorted(path.name for path in folder.glob(pattern))
