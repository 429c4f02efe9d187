"""What only a GPU does differently: tensor cores, and kernels kept on disk."""

import numpy as np
import pytest

from tests.harness import HAS_CUDA, LOOPBACK_FLAGS, REAL_GPU, WITH_CUDA, Server

RANDOM = np.random.default_rng(0)


def test_tf32_rounds_only_on_a_gpu_and_only_when_allowed(client, device):
    x, w = (RANDOM.standard_normal((256, 256), "f") for _ in range(2))
    graph, params = client.graph("y = x @ w"), client.parameters({"w": w})
    exact = x.astype("d") @ w

    def error(**options):
        y = graph.evaluate(params, {"x": x}, **options).outputs["y"]
        return np.linalg.norm(y - exact) / np.linalg.norm(exact)

    assert error() < 1e-6
    rounded = error(allow_tf32=True)
    assert 1e-5 < rounded < 2e-3 if device == "cuda" else rounded < 1e-6
    assert error() < 1e-6


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("product", "is_direct"),
    [
        ("a @ b", True),
        ("transpose(b) @ transpose(a)", True),
        ("transpose(a @ b)", True),
        ("a[1:, 3:] @ b[3:, 1:]", True),
        ("a.reshape((4, 6, 40)) @ b.reshape((4, 40, 4))", True),
        ("a[::-1, ::2] @ b[::2]", False),
        ("a @ ones_like(b)", False),
        ("tanh(a) @ b", False),
    ],
)
def test_16_bit_factors_are_multiplied_unwidened_and_exactly(
    client, device, dtype, product, is_direct
):
    inputs = {"a": RANDOM.standard_normal((24, 40)), "b": RANDOM.standard_normal((40, 16))}

    def run(wide):
        text = "\n".join(f"{name} = astype({name}, '{dtype}')" for name in inputs)
        if wide:
            text += "".join(f"\n{name} = astype({name}, 'float64')" for name in inputs)
        factors = client.parameters(text, inputs=inputs)
        return client.graph(f"y = astype({product}, 'float32')").evaluate(factors)

    found = run(wide=False)
    np.testing.assert_allclose(found.outputs["y"], run(wide=True).outputs["y"], atol=2e-5)
    if device == "cuda" and is_direct:
        assert found.stats.moved_bytes < 4 * (24 * 40 + 40 * 16 + 24 * 16)


@pytest.mark.skipif(REAL_GPU or not HAS_CUDA, reason="only the simulator shows what NVRTC is given")
def test_a_restarted_server_compiles_only_the_kernels_that_it_has_not_kept(tmp_path):
    def compilations(run):
        sources = tmp_path / f"sources-{run}"
        flags = ["--device=cuda", f"--kernel-cache-dir={tmp_path}/kernels", *LOOPBACK_FLAGS]
        with (
            Server(*flags, wrapper=WITH_CUDA, GRADWIRE_SIM_CACHE_DIR=str(sources)) as server,
            server.connect() as client,
        ):
            grads = client.gradient("loss = sum(w**3)", {"w": np.array([1.0, 2.0])}).grads
            assert grads["w"].tolist() == [3, 12]
        return len(list(sources.glob("*")))

    assert compilations("cold") > 0
    assert compilations("warm") == 0
    for file in (tmp_path / "kernels").iterdir():
        file.write_bytes(file.read_bytes()[:-1])
    assert compilations("damaged") > 0
