"""Decompresses a coloured Jacobian with one indexed write, `J[rows, columns] = values`.

The Jacobian of f is tridiagonal, so rows three apart share no column. One backward pass for each
of three colours finds all its entries, and one call on the device puts them in place.
"""

import numpy as np

import gradwire

SIZE = 6
COLOURS = 3

with gradwire.connect() as client:
    u = np.arange(1.0, SIZE + 1)
    stencil = "p = pad(u, 1)\nf = p[:-2] - u * u + 2 * p[2:]"
    index = np.arange(SIZE)
    compressed = [
        client.gradient(stencil, {"u": u}, cotangent=1.0 * (index % COLOURS == colour)).grads["u"]
        for colour in range(COLOURS)
    ]

    rows, columns = np.nonzero(abs(index[:, None] - index) <= 1)
    decompress = client.graph("""
        values = compressed[rows % len(compressed), columns]
        J = zeros((n, n)).at[rows, columns].set(values)
    """)
    result = decompress.evaluate(
        inputs={"compressed": np.array(compressed), "rows": rows, "columns": columns},
        constants={"n": SIZE},
    )
    print(result.outputs["J"])
    print(f"{len(rows)} entries written in {result.stats.launches} launches")
