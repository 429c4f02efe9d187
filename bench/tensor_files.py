"""Tensors pass between the benchmark's processes as files of raw, row-major values."""

from pathlib import Path
from typing import Any

import numpy as np

from bench.workloads import Tensors

TensorFiles = list[dict[str, Any]]


def write_tensors(tensors: Tensors, folder: Path) -> TensorFiles:
    files = []
    for name, tensor in tensors.items():
        path = folder / name
        tensor.tofile(path)
        files.append(
            {"name": name, "dtype": tensor.dtype.name, "shape": tensor.shape, "path": str(path)}
        )
    return files


def read_tensors(files: TensorFiles) -> Tensors:
    return {
        file["name"]: np.fromfile(file["path"], file["dtype"]).reshape(file["shape"])
        for file in files
    }
