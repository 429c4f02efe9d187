"""The Python client of Gradwire, a gRPC service that computes gradients.

with gradwire.connect("localhost:50051") as client:
    params = client.parameters({"w": [1.0, 2.0]})
    graph = client.graph("loss = sum(w * x)")
    print(graph.gradient(params, {"x": [3.0, 4.0]}).grads.fetch())
"""

from gradwire._bindings import Binding
from gradwire._client import Client, ServerInfo, connect
from gradwire._errors import Error
from gradwire._gradients import GradientSet
from gradwire._graph import Graph
from gradwire._optimizer import Optimizer, StepResult
from gradwire._parameters import Parameters
from gradwire._results import GradientResult, InlineGradientResult, Result
from gradwire._stats import Stats

__all__ = [
    "Binding",
    "Client",
    "Error",
    "GradientResult",
    "GradientSet",
    "Graph",
    "InlineGradientResult",
    "Optimizer",
    "Parameters",
    "Result",
    "ServerInfo",
    "Stats",
    "StepResult",
    "connect",
]

# Tracebacks then say gradwire.Error, which is the name to catch.
Error.__module__ = __name__
