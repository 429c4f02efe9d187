"""A workload as a call of the Python client."""

from collections.abc import Callable

import gradwire
from bench.workloads import Workload


def load_call(client: gradwire.Client, workload: Workload) -> Callable[[], gradwire.Stats]:
    """Puts the tensors on the device. The call returns what it cost."""
    if workload.kind == "algebra":
        params = client.parameters(workload.params)
        a, b = (client.gradients(params, each) for each in (workload.params, workload.inputs))

        def work() -> object:
            return client.combine(workload.text, a=a, b=b)

    else:
        if workload.model:
            graph, params = client.import_onnx(workload.model, then=workload.text)
        else:
            graph, params = client.graph(workload.text), client.parameters(workload.params)
        inputs = client.parameters(workload.inputs) if workload.inputs else None

        def work() -> object:
            if workload.kind == "jacobian":
                return graph.jacobian(params, output="f", wrt="u", sparse=True)
            return graph.gradient(params, inputs)

    def call() -> gradwire.Stats:
        work()
        assert client.last_stats
        return client.last_stats

    return call
