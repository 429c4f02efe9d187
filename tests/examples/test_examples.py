"""Runs each example as a user would. The expected numbers are derived from the mathematics."""

import re
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from tests.harness import BIN, REAL_GPU, ROOT, run

EXAMPLES = ROOT / "examples"

needs_data = pytest.mark.skipif(
    REAL_GPU and not Path("/usr/share/datasets/fashion-mnist").is_dir(),
    reason="this GPU host lacks Fashion-MNIST",
)


def run_example(server, name, *arguments):
    return run(sys.executable, EXAMPLES / f"{name}.py", *arguments, GRADWIRE_SERVER=server.address)


def output_of(server, name, *arguments):
    finished = run_example(server, name, *arguments)
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr == ""
    return finished.stdout


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]


def test_every_example_has_a_test():
    examples = [*EXAMPLES.glob("*.py"), *EXAMPLES.glob("*.cc")]
    assert examples
    assert [path.name for path in examples if f"test_{path.stem}" not in globals()] == []


def test_add_gradient_sets(server):
    small, large = map(numbers, output_of(server, "add_gradient_sets").splitlines())
    assert small[1:3] == [2 + 3, 2**2 + 3**2]
    assert large[1:] == small[1:]


def test_repeated_variance(server):
    small, small_cost, large, large_cost = map(
        numbers, output_of(server, "repeated_variance").splitlines()
    )
    s = np.array([1.0, 2.0])
    assert small[1:] == large[1:] == list(2 / s - 2 * 3**2 / s**3)
    assert large_cost[1] == small_cost[1]


def test_action_taken(server):
    first, loss = output_of(server, "action_taken").split("gradient of loss")
    assert numbers(first) == [1, 0, 0, 0, 2, 0]
    assert numbers(loss) == [0.5, -0.5, -6, 6, 1, -1]


def test_indexed_write(server):
    jacobian = np.eye(6, k=-1) - np.diag(2 * np.arange(1, 7)) + 2 * np.eye(6, k=1)
    assert numbers(output_of(server, "indexed_write"))[:36] == list(jacobian.flat)


def test_flat_vector(server):
    left, right, total = output_of(server, "flat_vector").split("\n", 2)
    assert "flat, left, right absent, spare absent" in left
    assert "flat, left absent, right, spare absent" in right
    assert numbers(total) == [12, 3, -24, -6, 3, 0.75, 12, 6, -12, -6, 3, 1.5, 2, 2]
    assert "spare: None" in total


def test_accumulate(server):
    counts, distance, fit = output_of(server, "accumulate").splitlines()
    assert (numbers(counts), numbers(distance), numbers(fit)) == ([3, 13], [0], [3, 1])


def test_two_tasks(server):
    cosine, plain, projected, losses = map(numbers, output_of(server, "two_tasks").splitlines())
    a, b = -2 * np.array([1, 0, 1, 0]), -1 * np.array([-1, 1, 0, 1])
    assert cosine == pytest.approx([a @ b / np.sqrt((a @ a) * (b @ b))], abs=1e-4)
    assert plain == list(a + b)
    assert projected == pytest.approx(a - a @ b / (b @ b) * b + b - a @ b / (a @ a) * a, abs=1e-4)
    assert losses == [0, 0]


def test_workers(server, client):
    (version, contributions), weights = map(numbers, output_of(server, "workers").splitlines())
    assert (version, weights) == (40, [2, -1, 0.5])
    assert contributions >= 3 * 40
    assert not [name for name in client.names() if name.startswith("workers")]


def test_actor_critic(server):
    actions, values, targets = map(numbers, output_of(server, "actor_critic").splitlines())
    assert actions == [1, 0]
    assert values + targets == pytest.approx([1 / (1 - 0.5)] * 4, abs=0.01)


def test_federated_averaging(server):
    centres = numbers(output_of(server, "federated_averaging"))[1::2]
    # Each local step covers a quarter of the way to the site's mean.
    expected = np.mean([1, 2, 4, 5, 6, 7, 8, 9]) * (1 - 0.75 ** (3 * np.arange(1, 9)))
    assert centres == pytest.approx(expected, abs=1e-6)


@pytest.mark.skipif(REAL_GPU and not find_spec("scipy"), reason="this GPU host lacks SciPy")
def test_lbfgs(server):
    assert numbers(output_of(server, "lbfgs")) == [1] * 6


@pytest.mark.skipif(REAL_GPU and not find_spec("scipy"), reason="this GPU host lacks SciPy")
def test_newton(server):
    *steps, entries, colors, peak = numbers(output_of(server, "newton"))
    assert np.all(np.array(steps[1:]) <= np.square(steps[:-1]) + 1e-10)
    assert (entries, colors) == (3 * 999 - 2, 3)
    # The solution peaks at 2 log cosh(t / 4), where t = sqrt(2) cosh(t / 4).
    assert peak == pytest.approx(2 * np.log(np.cosh(1.5171645990507544 / 4)), abs=1e-6)


def test_policy_gradient(server):
    before, after, horizon = numbers(output_of(server, "policy_gradient"))
    assert before < 0.3 * horizon
    assert after > 0.9 * horizon


def test_unet(server):
    first_loss, last_loss, overlap = numbers(output_of(server, "unet"))
    assert last_loss < first_loss / 5
    assert overlap > 0.8


def test_hypernetwork(server):
    before, after = numbers(output_of(server, "hypernetwork"))
    assert before > 1
    assert after < 0.02


def test_physics_informed(server):
    values = numbers(output_of(server, "physics_informed"))
    assert values == pytest.approx(np.sin(np.pi * np.linspace(0, 1, 5)), abs=0.01)


def test_fit_line(server):
    finished = run(BIN / "gradwire-fit-line", server.address)
    assert finished.returncode == 0, finished.stderr
    assert numbers(finished.stdout) == pytest.approx([1, 3], abs=1e-4)


@needs_data
def test_fashion_mnist(server):
    output = output_of(server, "fashion_mnist", "--steps=6", "--images=64", "--target=0.3")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 6
    assert losses[-1] < losses[0] / 2


@needs_data
def test_fashion_mnist_reaches_85_percent(cpu_server):
    output = output_of(cpu_server, "fashion_mnist")
    assert float(re.search(r"Test accuracy (\S+)%", output)[1]) >= 85
    assert "\r" not in output


@needs_data
def test_fashion_mnist_fails_below_its_target(cpu_server):
    finished = run_example(cpu_server, "fashion_mnist", "--steps=1", "--images=64")
    assert finished.returncode == 1
    assert "below the target of 85%" in finished.stderr


def test_the_recipes_are_cut_from_the_examples():
    recipes = (ROOT / "docs" / "recipes.md").read_text()
    excerpts = re.findall(r"examples/(\w+\.py)\):\n\n```python\n(.*?)```", recipes, re.DOTALL)
    assert len(excerpts) == recipes.count("```python") > 0
    for name, code in excerpts:
        source = (EXAMPLES / name).read_text()
        assert any(textwrap.indent(code, "    " * depth) in source for depth in range(4)), code


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/jacobians.md"])
def test_the_manuals_program_prints_what_it_says(cpu_server, page):
    manual = ROOT / page
    program = re.search(r"```python\n(.*?)```", manual.read_text(), re.DOTALL)[1]
    finished = run(sys.executable, "-c", program, GRADWIRE_SERVER=cpu_server.address)
    assert finished.stdout == re.search(r"print.*  # (.*\n)", program)[1], finished.stderr


@pytest.mark.parametrize("page", ["derivatives.md", "diagnosis.md"])
def test_the_manuals_fragments_print_what_follows_them(cpu_server, page):
    manual = (ROOT / "docs" / page).read_text()
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    program = "import gradwire, numpy as np\nclient = gradwire.connect()\n"
    program += "".join(text for language, text in blocks if language == "python")
    finished = run(sys.executable, "-c", program, GRADWIRE_SERVER=cpu_server.address)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout == "".join(text for language, text in blocks if not language) != ""
