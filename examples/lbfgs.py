"""Minimizes Rosenbrock's function with SciPy's L-BFGS, which works on one flat vector.

`assign` cuts SciPy's vector into the parameters, and `flatten` lays the gradient out the same way.
"""

import numpy as np
from scipy.optimize import minimize

import gradwire

ROSENBROCK = """
x = concat([head, ravel(tail)])
loss = sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
"""

with gradwire.connect() as client:
    params = client.parameters({"head": np.zeros(2), "tail": np.zeros((2, 2))})
    graph = client.graph(ROSENBROCK)

    def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        with client.batch():
            params.assign(vector)
            result = graph.gradient(params)
            gradient = result.grads.flatten()
        return float(result.outputs["loss"]), gradient

    solution = minimize(loss_and_gradient, params.flatten(), jac=True, method="L-BFGS-B", tol=1e-12)
    params.assign(solution.x)
    for name, value in params.fetch().items():
        print(f"{name}: {value.round(4).tolist()}")
