"""Modules that go to the server and come back, against the same modules here."""

import copy
import warnings

import numpy as np
import pytest

from tests.harness import refused

torch = pytest.importorskip("torch")
remote = pytest.importorskip("gradwire.torch")
nn = torch.nn

LOSS = "loss = sum(sin(output))"


class Layers(nn.Module):
    """A `forward` over the given layers."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.function(self, x)


def assert_same_gradients(graph, params, module, x, **options):
    result = graph.gradient(params, {graph.inputs[0]: x}, outputs=["output"], **options)
    module.zero_grad()
    (output := module(x)).sin().sum().backward()
    torch.testing.assert_close(torch.tensor(result.outputs["output"]), output)
    found = {name: torch.tensor(it) for name, it in result.grads.fetch().items() if it is not None}
    expected = {name: it.grad for name, it in module.named_parameters() if it.grad is not None}
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def awkward_state():
    def forward(self, x):
        h = self.second(self.first(self.twin(self.fixed(x)) * self.scale + self.offset))
        return h * self.plain * torch.tensor([1.0, 2.0, 3.0])

    layers = {name: nn.Linear(3, 3) for name in ("fixed", "first", "second", "unused")}
    module = Layers(forward, **layers, twin=copy.deepcopy(layers["first"]), plain=torch.randn(3))
    module.second.weight = module.first.weight
    module.fixed.requires_grad_(False)
    module.register_buffer("scale", torch.randn(3))
    module.register_buffer("offset", torch.randn(3), persistent=False)
    return module


def test_state_keeps_its_names_ties_and_flags_there_and_back(cpu_client):
    module = awkward_state()
    graph, params = remote.send(cpu_client, module, torch.randn(2, 3), then=LOSS)
    unsent = ("second.weight", "unused.weight", "unused.bias")
    assert list(params.names) == [name for name in module.state_dict() if name not in unsent]
    assert_same_gradients(graph, params, module, x := torch.randn(5, 3))

    stepped = copy.deepcopy(module)
    stepped(x).sin().sum().backward()
    torch.optim.SGD(stepped.parameters(), lr=0.5).step()
    params.optimizer("sgd", lr=0.5).step(graph.gradient(params, {"x": x}).grads)
    with warnings.catch_warnings(action="error"):  # Of the unused layer, say.
        remote.load(module, params)
    torch.testing.assert_close(module.state_dict(), stepped.state_dict())
    assert module.second.weight is module.first.weight

    params.unfreeze()
    grads = graph.gradient(params, {"x": x}).grads.fetch()
    assert [name for name, grad in grads.items() if grad is None] == ["scale"]


def test_batch_norm_keeps_each_layers_mode_until_the_call_gives_one(cpu_client):
    module = nn.Sequential(
        nn.Conv2d(2, 3, 3, bias=False),
        nn.BatchNorm2d(3, momentum=0.3),
        nn.Tanh(),
        nn.BatchNorm2d(3, affine=False, eps=0.1),
        nn.Tanh(),
        nn.BatchNorm2d(3, track_running_stats=False),
    )
    module[3].eval()
    before = copy.deepcopy(module.state_dict())
    graph, params = remote.send(cpu_client, module, torch.randn(2, 2, 6, 6), then=LOSS)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)

    assert_same_gradients(graph, params.clone(), copy.deepcopy(module), torch.randn(3, 2, 5, 4))
    for training in (True, False):
        x, constants = torch.randn(1, 2, 7, 5), {"training": training}
        assert_same_gradients(graph, params, module.train(training), x, constants=constants)
    expected = copy.deepcopy(module.state_dict())
    nn.init.zeros_(module[1].running_var)
    remote.load(module, params)
    torch.testing.assert_close(module.state_dict(), expected)


@pytest.mark.parametrize("training", [True, False])
def test_dropout_survives_in_either_mode(cpu_client, training):
    def forward(self, x):
        p = 0.5 if self.training else 0.0
        attended = nn.functional.scaled_dot_product_attention(*[x[:, :, :1]] * 3, dropout_p=p)
        return {"elements": self.elements(x), "channels": self.channels(x * 1), "mixed": attended}

    layers = {"elements": nn.Dropout(0.25), "channels": nn.Dropout2d(0.75, inplace=True)}
    module = Layers(forward, **layers).train(training)
    graph, params = remote.send(cpu_client, module, torch.ones(2, 3, 4, 5))

    def run(**constants):
        x = {"x": torch.ones(40, 50, 2, 2)}
        return graph.evaluate(
            params, x, outputs=graph.variables, constants=constants, seed=1
        ).outputs

    on, off = run(training=True), run(training=False)
    np.testing.assert_equal(run(), on if training else off)
    assert all((value == 1).all() for value in off.values())
    for name, rate in {"elements": 0.25, "channels": 0.75, "mixed": 0.5 * training}.items():
        assert np.mean(on[name] == 0) == pytest.approx(rate, abs=0.05), name
        assert on[name].max() == pytest.approx(1 / (1 - rate)), name
    assert (on["channels"] == on["channels"][:, :, :1, :1]).all()


def test_what_stops_a_gradient_here_stops_it_there(cpu_client):
    def forward(self, x):
        h = self.linear(self.table(x))
        with torch.no_grad():
            gate = h.sigmoid()
        return h * gate + (1e-30 * h).detach() * 1e30 * h

    module = Layers(forward, table=nn.Embedding(4, 3, padding_idx=-3), linear=nn.Linear(3, 3))
    graph, params = remote.send(cpu_client, module, torch.randint(4, (2, 3)), then=LOSS)
    assert_same_gradients(graph, params, module, torch.tensor([[0, 1, 2, 1, 3]]))


def changed_without_gradient(self, x):
    h, other = self.a(x), self.b(x)
    view = other[:, 1:]
    with torch.no_grad():
        h.clamp_(-0.2, 0.2).mul_(other)
        fresh = (h * 2).add_(other)
    h = h * fresh
    with torch.no_grad():
        other.data[:, 1] = 3
    return h * other + view.sum()


def inferred(self, x):
    h = self.a(x)
    with torch.inference_mode():
        target = self.b(x).add_(h)
        h.mul_(2)
    return h + target + torch.inference_mode()(self.b.forward)(h)


STOPS = {
    "in place": changed_without_gradient,
    "inference mode": inferred,
    "detach_ and data": lambda self, x: self.a(x) * self.b(x).detach_().relu_() * self.a(x).data,
}


@pytest.mark.parametrize("name", STOPS)
def test_other_ways_to_stop_a_gradient_do_as_here(cpu_client, name):
    module = Layers(STOPS[name], a=nn.Linear(3, 3), b=nn.Linear(3, 3))
    graph, params = remote.send(cpu_client, module, torch.randn(2, 3), then=LOSS)
    # PyTorch has no gradient for a parameter behind a stop, where the server has zeros.
    module.register_forward_hook(lambda self, x, output: output + 0 * self.b(*x))
    assert_same_gradients(graph, params, module, torch.randn(4, 3))


def positioned(self, x):
    assert x.shape[1] <= 7
    if x.shape[0] > 9:
        raise ValueError("too many")
    return self.linear((x + self.table[: x.shape[1]])[:, :-1])


def averaged(self, x):
    return self.rnn(x)[0].sum(1) / x.shape[1]


def pieces(self, x):
    a, b = self.linear(x).chunk(2, dim=-1)
    c, d = b.split([1, 1], dim=-1)
    return a.split(2, dim=-1)[1] * c + d


ARCHITECTURES = {
    "pieces": lambda: Layers(pieces, linear=nn.Linear(4, 5)),
    "encoder": lambda: nn.TransformerEncoderLayer(4, 2, 6, batch_first=True).eval(),
    "lstm": lambda: Layers(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(4, 3, batch_first=True)),
    "lazy": lambda: nn.LazyLinear(2),
    "gru": lambda: Layers(averaged, rnn=nn.GRU(4, 3, batch_first=True, bidirectional=True)),
    "positions": lambda: Layers(positioned, linear=nn.Linear(4, 2), table=torch.randn(8, 4)),
    "convolutions": lambda: Layers(
        lambda self, x: self.net(x.mT),
        net=nn.Sequential(nn.Conv1d(4, 2, 3, 1, 2), nn.MaxPool1d(2), nn.AdaptiveAvgPool1d(1)),
    ),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_sequence_model_takes_other_sizes(cpu_client, name):
    module = ARCHITECTURES[name]()
    graph, params = remote.send(cpu_client, module, torch.randn(2, 3, 4), then=LOSS)
    assert_same_gradients(graph, params, module, torch.randn(1, 5, 4))


def test_axes_that_must_match_stay_open(cpu_client):
    class Masked(nn.Module):
        def forward(self, x, mask):
            return nn.functional.scaled_dot_product_attention(x, x, x, mask[:, None, None])

    graph, params = remote.send(cpu_client, Masked(), (torch.ones(2, 2, 3, 4), torch.ones(2, 3)))
    inputs = {"x": torch.randn(3, 2, 5, 4), "mask": torch.randn(3, 5)}
    found = graph.evaluate(params, inputs).outputs["output"]
    torch.testing.assert_close(torch.tensor(found), Masked()(**inputs))


def branch(self, x):
    return x * 2 if x.shape[1] > 5 else x


SIZE_DEPENDENT = {
    "loop": lambda self, x: sum(x[:, t] for t in range(x.shape[1])),
    "branch": branch,
    "branch on 1": lambda self, x: x * 2 if x.shape[1] > 1 else x,
    "split": lambda self, x: x.split(2, 1)[-1],
    "crop": lambda self, x: x[:, :5] / x[:, :5].shape[1],
    "adaptive pool": lambda self, x: nn.functional.adaptive_avg_pool1d(x[:, None], 2),
}


@pytest.mark.parametrize("name", SIZE_DEPENDENT)
def test_a_size_that_the_computation_depends_on_is_fixed(cpu_client, recwarn, name):
    module = Layers(SIZE_DEPENDENT[name])
    graph, params = remote.send(cpu_client, module, torch.randn(2, 4))
    # A loop's length is fixed by the tracer itself, as a layer's width is.
    assert name == "loop" or any("axis 1 of 'x' is fixed at 4" in str(it) for it in recwarn)
    found = graph.evaluate(params, {"x": (x := torch.randn(3, 4))}).outputs["output"]
    torch.testing.assert_close(torch.tensor(found), module(x))
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", r"'x' has shape \(.*, 4\)"):
        graph.evaluate(params, {"x": torch.randn(2, 6)})


def test_a_dims_bounds_hide_no_branch(tmp_path):
    shapes = {"x": {1: torch.export.Dim("length", max=5)}}
    with pytest.warns(match="axis 1 of 'x' is fixed at 4.*in branch"):
        remote.export(Layers(branch), torch.ones(2, 4), tmp_path / "m.onnx", dynamic_shapes=shapes)


def test_a_file_has_the_arguments_names_and_works_as_a_function(cpu_client, tmp_path):
    class Pair(nn.Module):
        def forward(self, mul, factor, b):
            return mul * b * factor, b

    same = torch.ones(2)
    remote.export(Pair(), {"b": same, "factor": 3, "mul": same}, path := tmp_path / "pair.onnx")
    assert __file__.encode() not in path.read_bytes()
    graph, params = cpu_client.import_onnx(path)
    assert (graph.inputs, graph.variables) == (("b", "mul"), ("output_0", "output_1"))
    function = remote.Function(graph, params, outputs=graph.variables)
    b, mul = torch.randn(2, 3)
    torch.testing.assert_close(function(b, mul), (mul * b * 3, b))


def counting():
    module = Layers(lambda self, x: x * self.calls.add_(1))
    module.register_buffer("calls", torch.zeros(()))
    return module


def changed_through_detach(self, x):
    (h := x * 2).detach().clamp_(0, 1)
    return h


def changed_after_detach(self, x):
    detached = (h := x * 2).detach()
    return h.relu_() * detached


def assigning_data(self, x):
    (h := x * 2).data = x
    return h


UNSENDABLE = {
    "a detached one shares": lambda: Layers(changed_through_detach),
    "changes a tensor in place": lambda: Layers(changed_after_detach),
    "assigns to a tensor's .data": lambda: Layers(assigning_data),
    "overwrites calls": counting,
    "'0' has momentum=None": lambda: nn.Sequential(nn.BatchNorm1d(3, momentum=None)),
    "instance norm": lambda: nn.InstanceNorm1d(3, track_running_stats=True),
    "must be tensors, but one is int": lambda: Layers(lambda self, x: (x, x.shape[0])),
    "can't trace.*data-dependent": lambda: Layers(lambda self, x: x if x.sum() > 0 else -x),
}


@pytest.mark.parametrize("cause", UNSENDABLE)
def test_what_the_server_would_do_otherwise_is_refused(cpu_client, cause):
    with refused("UNIMPLEMENTED", "UNSUPPORTED_MODEL", cause):
        remote.send(cpu_client, UNSENDABLE[cause](), torch.randn(2, 3, 4))


def with_table(function):
    return lambda: Layers(function, table=nn.Parameter(torch.randn(5, 3)))


OVERWRITING = {
    "layer": lambda: nn.Embedding(5, 3, max_norm=0.5),
    "function": with_table(lambda self, x: nn.functional.embedding(x, self.table, max_norm=0.5)),
    "data": with_table(lambda self, x: self.table.data.clamp_(0, 0.1)[x]),
}


@pytest.mark.parametrize("name", OVERWRITING)
def test_a_forward_that_overwrites_a_parameter_is_refused_before_it_does(cpu_client, name):
    before = copy.deepcopy((module := OVERWRITING[name]()).state_dict())
    with refused("UNIMPLEMENTED", "UNSUPPORTED_MODEL", "forward overwrites (its weight|table)"):
        remote.send(cpu_client, module, torch.tensor([[0, 1], [2, 3]]))
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_custom_backward_and_a_batch_of_one_are_warned_of(tmp_path):
    class Reverse(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 1)
        backward = staticmethod(lambda context, grad: -grad)

    module = Layers(lambda self, x: Reverse.apply(self.linear(x)), linear=nn.Linear(2, 2))
    with pytest.warns(match="ignores ReverseBackward"), pytest.warns(match="batch of 1"):
        remote.export(module, torch.ones(1, 2), tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("values", "cause"),
    [({"other": 1.0}, "has no other"), ({"bias": np.ones(3)}, r"shape \[3\], but \[2\]")],
)
def test_values_that_do_not_fit_change_nothing(values, cause):
    module = nn.Linear(2, 2)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", cause):
        remote.load(module, {"weight": np.zeros((2, 2))} | values)
    assert module.weight.all()


def test_a_trained_parameter_that_gets_no_value_is_warned_of():
    module = nn.Linear(2, 2)
    with pytest.warns(match="no value for weight, bias$"):
        remote.load(module, {})
    module.bias.requires_grad_(False)
    with pytest.warns(match="no value for weight$"):
        remote.load(module, {})


def test_a_large_module_goes_as_external_data(cpu_client, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_ONE_FILE_BYTES", 0)
    module = nn.Linear(30, 20).bfloat16()
    remote.export(module, torch.ones(2, 30, dtype=torch.bfloat16), tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx.data").stat().st_size >= module.weight.nbytes
    other = nn.Linear(30, 20).bfloat16()
    remote.load(other, cpu_client.import_onnx(tmp_path / "model.onnx")[1])
    torch.testing.assert_close(other.state_dict(), module.state_dict(), rtol=0, atol=0)
