"""Compares the rows of functions.txt with PyTorch, through the server at $GRADWIRE_SERVER.

Each row's value, gradient, JVP and Hessian-vector product are compared, and then its value with
each size of its operands made 0. With --record, blank values are filled in instead.

Run it where PyTorch and the client are installed, such as in the benchmark's environment after
`pip install ./client/python`.
"""

import argparse
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from pytorch_names import evaluate

import gradwire

TABLE = Path(__file__).with_name("functions.txt")
OPERAND = re.compile(r"^(\w+) = (.*)$", re.MULTILINE)
ROW = re.compile(r"^(?!#)(?P<text>.+) =>(?P<value>.*?)(  # torch: (?P<torch>.*))?$", re.MULTILINE)
LONGEST_VALUE = 9


def operands_of(row, operands):
    used = set(re.findall(r"\w+", row["text"]))
    return {name: array for name, array in operands.items() if name in used}


def in_pytorch(row, tensors):
    return evaluate(row["torch"] or row["text"], tensors)


def value_in_pytorch(row, arrays):
    return in_pytorch(row, {name: torch.tensor(array) for name, array in arrays.items()}).numpy()


def spell(value):
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    return repr(float(f"{value:.10g}") if isinstance(value, float) else value)


def recorded(row, operands):
    if row["value"]:
        return row[0]
    y = value_in_pytorch(row, operands)
    digest = [*y.shape, float(y.ravel() @ np.cos(np.arange(y.size)))]
    value = spell(y.tolist()) if y.size <= LONGEST_VALUE else f"digest {spell(digest)}"
    return row[0].replace(" =>", f" => {value}", 1)


def assert_close(what, found, expected):
    assert found.shape == expected.shape, f"{what}: {found.shape}, not {expected.shape}"
    assert found.dtype.kind == expected.dtype.kind, f"{what}: {found.dtype}, not {expected.dtype}"
    tolerance = 1e-6 if found.dtype == np.float32 else 1e-9
    np.testing.assert_allclose(found, expected, tolerance, tolerance / 100, err_msg=what)


def slopes(outputs, by, cotangents):
    """Zeros where there is no path, and differentiable again."""
    total = sum(
        (each * cotangent).sum() for each, cotangent in zip(outputs, cotangents, strict=True)
    )
    total = total + sum(0 * x.sum() for x in by)
    return torch.autograd.grad(total, by, create_graph=True)


def compare_derivatives(client, row, arrays):
    random = np.random.default_rng(0)
    floats = {name: array for name, array in arrays.items() if array.dtype.kind == "f"}
    others = {name: array for name, array in arrays.items() if name not in floats}
    tensors = {
        name: torch.tensor(array, requires_grad=name in floats) for name, array in arrays.items()
    }
    by = [tensors[name] for name in floats]
    tangents = {name: random.normal(size=array.shape) for name, array in floats.items()}
    directions = [torch.tensor(tangent) for tangent in tangents.values()]
    y = in_pytorch(row, tensors)
    weights = torch.tensor(random.normal(size=y.shape), requires_grad=True)
    gradients = slopes([y.sin()], by, [weights])
    (jvp,) = slopes(slopes([y], by, [weights]), [weights], directions)
    hvps = slopes(gradients, by, directions)

    graph = client.graph(f"y = {row['text']}\nloss = sum(weights * sin(y))")
    params, inputs = client.parameters(floats), others | {"weights": weights.detach().numpy()}
    found = {
        "gradient": graph.gradient(params, inputs).grads.fetch(),
        "JVP": graph.jvp(params, inputs, tangents=tangents, outputs="y").tangents,
        "HVP": graph.hvp(params, inputs, tangents=tangents).grads.fetch(),
    }
    for kind, names, values in (
        ("gradient", floats, gradients),
        ("JVP", ["y"], [jvp]),
        ("HVP", floats, hvps),
    ):
        for name, value in zip(names, values, strict=True):
            own = found[kind][name]
            own = np.zeros(value.shape) if own is None else own
            assert_close(f"{kind} of {name}", own, value.detach().numpy())


def emptied(arrays):
    for size in sorted({size for array in arrays.values() for size in array.shape}):
        yield {
            name: array[tuple(slice(0 if own == size else own) for own in array.shape)]
            for name, array in arrays.items()
        }


def compare(client, row, arrays):
    graph = client.graph(f"y = {row['text']}")
    y = graph.evaluate(arrays).outputs["y"]
    assert_close("value", y, value_in_pytorch(row, arrays))
    if y.dtype == np.float64 and any(array.dtype.kind == "f" for array in arrays.values()):
        compare_derivatives(client, row, arrays)
    for empty in emptied(arrays):
        try:
            expected = value_in_pytorch(row, empty)
        except (RuntimeError, IndexError, ValueError):
            continue
        shapes = {name: array.shape for name, array in empty.items()}
        assert_close(f"value for {shapes}", graph.evaluate(empty).outputs["y"], expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    torch.set_default_dtype(torch.float64)
    warnings.simplefilter("ignore")  # PyTorch's remarks on speed and on empty tensors.
    table = TABLE.read_text()
    operands = {name: evaluate(text, {}).numpy() for name, text in OPERAND.findall(table)}
    if options.record:
        TABLE.write_text(ROW.sub(lambda row: recorded(row, operands), table))
        return

    rows, failures = list(ROW.finditer(table)), 0
    with gradwire.connect() as client:
        for row in rows:
            try:
                compare(client, row, operands_of(row, operands))
            except (AssertionError, gradwire.Error) as error:
                failures += 1
                print(f"{row['text']}\n    {error}")
    print(f"{len(rows) - failures} of {len(rows)} rows agree with PyTorch {torch.__version__}")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
