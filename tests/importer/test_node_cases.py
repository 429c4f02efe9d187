"""ONNX's own node tests, from the archive or the folder that GRADWIRE_ONNX_NODE_TESTS names."""

import os
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import gradwire

SOURCE = os.environ.get("GRADWIRE_ONNX_NODE_TESTS")
pytestmark = pytest.mark.skipif(not SOURCE, reason="GRADWIRE_ONNX_NODE_TESTS is not set")

# ONNX 1.22 expects values here that ONNX 1.24's own reference doesn't give.
AMBIGUOUS = {
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
# Each case compiles its kernels, which takes NVRTC a while.
EVERY_NTH_ON_CUDA = 12


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = Path(SOURCE)
    if folder.is_file():
        folder = tmp_path_factory.mktemp("node-tests")
        with tarfile.open(SOURCE) as archive:
            for member in archive:
                if member.isfile() and ".." not in member.name and not member.name.startswith("/"):
                    archive.extract(member, folder, set_attrs=False)
    return sorted(model.parent for model in folder.rglob("model.onnx"))


def tensors_of(data_set, kind):
    paths = sorted(data_set.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def run_case(client, case):
    """With the tolerances of ONNX's own runner."""
    graph, params = client.import_onnx(case / "model.onnx")
    names = [output.name for output in onnx.load(case / "model.onnx").graph.output]
    for data_set in case.glob("test_data_set_*"):
        inputs = dict(zip(graph.inputs, tensors_of(data_set, "input"), strict=True))
        found = graph.evaluate(params, inputs, outputs=names).outputs
        for name, expected in zip(names, tensors_of(data_set, "output"), strict=True):
            assert (found[name].dtype, found[name].shape) == (expected.dtype, expected.shape), name
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(found[name], expected, name)
            else:
                rtol = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
                actual, wanted = found[name].astype("float64"), expected.astype("float64")
                np.testing.assert_allclose(actual, wanted, rtol, 1e-7, err_msg=name)


def test_each_case_passes_unless_it_is_ambiguous(client, device, cases):
    chosen = cases if device == "cpu" else cases[::EVERY_NTH_ON_CUDA]
    failures = {}
    for case in chosen:
        try:
            run_case(client, case)
        except (gradwire.Error, AssertionError) as error:
            if case.name not in AMBIGUOUS or "versions disagree" not in str(error):
                failures[case.name] = " ".join(str(error).split())[:300]
    assert chosen
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())
