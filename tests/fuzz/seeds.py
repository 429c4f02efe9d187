"""python -m tests.fuzz.seeds FOLDER: writes each fuzzer's first inputs to FOLDER/NAME."""

import hashlib
import io
import json
import random
import re
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

from tests.harness import ROOT
from tests.importer.models import OPERATORS
from tests.importer.test_random_nodes import draw_model

DATA = ROOT / "tests" / "data"
# The names that language_fuzzer.cc binds.
BOUND = {"v", "p", "m", "i", "line", "image", "w1", "w2"}


def language():
    lines = [line for line in (DATA / "functions.txt").read_text().splitlines() if line[:1] != "#"]
    operands = [line for line in lines if re.match(r"\w+ = ", line)]
    for row in (line.split(" =>")[0] for line in lines if " =>" in line):
        used = set(re.findall(r"\w+", row)) - BOUND
        yield "\n".join([*(each for each in operands if each.split()[0] in used), f"y = {row}"])
    for page in sorted((ROOT / "docs").glob("*.md")):
        if page.name in ("language.md", "gradient-sets.md"):
            yield from re.findall(r"```(?:python|text)\n(.*?)```", page.read_text(), re.DOTALL)
    yield "g * minimum(1, 1 / global_norm(g))"
    yield "def f(a, k=2):\n  return tanh(a) * k\ny = v\nfor j in range(3):\n  y = f(y) if j else y"
    yield "a, b = split(line, 2)\ny = m.at[0, i].add(v)[::-1, None] + [sum(t) for t in (a, b)][0]"


def requests():
    for path in sorted(Path(__file__).with_name("scripts").glob("*.txtpb")):
        yield path.read_text()


def onnx():
    draw = random.Random(2)
    for name in OPERATORS * 4:
        yield draw_model(draw, name)[0].SerializeToString()
    yield from (path.read_bytes() for path in sorted(DATA.glob("onnx/resnet*.onnx")))


def files():
    arrays = {"a": np.arange(6, dtype="float32").reshape(2, 3), "b": np.array([1, -2], "int16")}
    yield safetensors.numpy.save(arrays, metadata={"format": "np"})
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), **arrays)
        yield file.getvalue()
    for array in (*arrays.values(), np.asfortranarray(arrays["a"].astype(">f8")), np.array(True)):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()
    text = json.dumps({"a": {"w": [[1.5, float("nan")], [-3, 4e9]]}, "b": [True, False], "c": 1})
    yield from (text.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"))
    yield "# Tenants\r\nred secret-of-red-0123456789\nblue secret-of-blue-0123456789 # Old\n"
    for path in sorted(DATA.glob("state/*/default/*")):
        yield path.read_bytes()
        if path.suffix == ".json":
            yield path.read_bytes().split(b"\n", 1)[1]  # The fuzzer adds the checksum's line.


SOURCES = (files, language, onnx, requests)


def write(source, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in source():
        data = seed.encode() if isinstance(seed, str) else seed
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


if __name__ == "__main__":
    for each in SOURCES:
        write(each, Path(sys.argv[1], each.__name__))
