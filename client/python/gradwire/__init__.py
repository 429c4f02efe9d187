"""The Python client of Gradwire, a gRPC service that computes gradients.

with gradwire.connect("localhost:50051") as client:
    params = client.parameters({"w": [1.0, 2.0]})
    graph = client.graph("loss = sum(w * x)")
    print(graph.gradient(params, {"x": [3.0, 4.0]}).grads.fetch())
"""

from gradwire._bindings import Binding
from gradwire._client import Client, ServerInfo, connect, connect_async
from gradwire._credentials import Tls
from gradwire._diagnosis import Explanation, GradientCheck
from gradwire._errors import (
    EmptyGradientsError,
    Error,
    NameNotFoundError,
    NameTakenError,
    NonFiniteGradientError,
    NonFiniteValueError,
    OutcomeUnknownError,
    PeerFailedError,
    RanksDivergedError,
    StaleGradientError,
    WeightNotReachedError,
)
from gradwire._formats import load, load_array
from gradwire._futures import Future
from gradwire._gradients import GradientSet
from gradwire._graph import Graph
from gradwire._group import Group, connect_group
from gradwire._matrices import HessianResult, JacobianResult
from gradwire._optimizer import Optimizer, StepResult
from gradwire._parameters import Parameters
from gradwire._pipeline import Pipeline
from gradwire._replicas import (
    GroupGradients,
    GroupGraph,
    GroupOptimizer,
    GroupParameters,
    GroupResult,
)
from gradwire._results import (
    BatchedHvpResult,
    GradientResult,
    InlineGradientResult,
    JvpResult,
    PerExampleResult,
    Result,
)
from gradwire._rules import Rule
from gradwire._saving import save
from gradwire._sets import TensorSet
from gradwire._stats import Stats
from gradwire._tape import Tape
from gradwire._tensors import SparseRows

__all__ = [
    "BatchedHvpResult",
    "Binding",
    "Client",
    "EmptyGradientsError",
    "Error",
    "Explanation",
    "Future",
    "GradientCheck",
    "GradientResult",
    "GradientSet",
    "Graph",
    "Group",
    "GroupGradients",
    "GroupGraph",
    "GroupOptimizer",
    "GroupParameters",
    "GroupResult",
    "HessianResult",
    "InlineGradientResult",
    "JacobianResult",
    "JvpResult",
    "NameNotFoundError",
    "NameTakenError",
    "NonFiniteGradientError",
    "NonFiniteValueError",
    "Optimizer",
    "OutcomeUnknownError",
    "Parameters",
    "PeerFailedError",
    "PerExampleResult",
    "Pipeline",
    "RanksDivergedError",
    "Result",
    "Rule",
    "ServerInfo",
    "SparseRows",
    "StaleGradientError",
    "Stats",
    "StepResult",
    "Tape",
    "TensorSet",
    "Tls",
    "WeightNotReachedError",
    "connect",
    "connect_async",
    "connect_group",
    "load",
    "load_array",
    "save",
]
