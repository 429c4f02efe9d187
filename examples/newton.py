"""Solves Bratu's equation, u'' + exp(u) = 0 with u(0) = u(1) = 0, by Newton's method.

The server finds that the Jacobian is tridiagonal, and computes it from three derivatives however
fine the grid is. The pattern travels with the first step, and only the values with the others.
"""

import numpy as np
from scipy.sparse.linalg import spsolve

import gradwire

POINTS = 999

with gradwire.connect() as client:
    residual = client.graph("""
        p = pad(u, 1)
        f = p[:-2] - 2 * u + p[2:] + exp(u) / (len(u) + 1) ** 2
    """)
    u = np.zeros(POINTS)
    for _ in range(4):
        result = residual.jacobian({"u": u}, output="f", sparse="csc", outputs="f")
        step = spsolve(result.jacobian, result.outputs["f"])
        u -= step
        print(f"step {abs(step).max():.10f}")

    print(f"{result.jacobian.nnz} entries from {result.color_count} derivatives")
    print(f"peak {u.max():.7f}")
