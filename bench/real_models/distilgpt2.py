"""distilgpt2: its gradients, and then fine-tuning in step with PyTorch. Dropout is off in both."""

import copy
import time
from typing import Any

import torch
import transformers

import gradwire
import gradwire.torch
from bench.real_models.checks import (
    Report,
    fetch_gradients,
    gradients_in_pytorch,
    import_plain_export,
    relative_error,
    worst_error,
)

NAME = "distilbert/distilgpt2"
LOSS = "loss = cross_entropy(logits[:, :-1], input_ids[:, 1:])"
STEPS = 20
# Unequal, so that a plain mean of their gradients would be wrong.
MICRO_BATCH_SIZES = (1, 3)
LENGTH = 16
LEARNING_RATE = 5e-5

TEXT = """\
The ferry to the island leaves at seven, unless the fog is thick, and then it leaves when the pilot
says so. Passengers wait in a shed that smells of rope and diesel. There is a stove in the corner, a
shelf of swollen paperbacks, and a timetable that nobody has believed for years. The crossing takes
forty minutes with the tide and an hour against it. Halfway over, the boat passes a rock where seals
lie in the sun like dropped luggage. On the island there is one shop, which is also the post office,
and one road, which ends at the lighthouse. The keeper left long ago, but his garden still gives
rhubarb every spring, and whoever walks out there is expected to bring some back for the shop."""


def check(client: gradwire.Client, report: Report) -> None:
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    tokens = torch.tensor(tokenizer(TEXT.replace("\n", " "))["input_ids"])
    tied = model.lm_head.weight is model.transformer.wte.weight
    report.holds("the embedding and the output layer are tied", tied)

    example = {"input_ids": windows(tokens, 2, 8), "use_cache": False}
    shapes = {"input_ids": dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC), "use_cache": None}
    graph, params = import_plain_export(client, model, example, LOSS, dynamic_shapes=shapes)
    check_gradients(report, "torch.onnx.export", graph, params, model, tokens)
    graph, params = gradwire.torch.send(client, model, example, then=LOSS)
    check_gradients(report, "gradwire.torch", graph, params, model, tokens)
    check_training(client, report, graph, params, model, tokens)


def windows(tokens: torch.Tensor, count: int, length: int) -> torch.Tensor:
    starts = torch.randint(len(tokens) - length, (count, 1))
    return tokens[starts + torch.arange(length)]


def loss_in_pytorch(model: Any, ids: torch.Tensor) -> torch.Tensor:
    logits = model(ids, use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten())


def check_gradients(
    report: Report,
    route: str,
    graph: gradwire.Graph,
    params: gradwire.Parameters,
    model: torch.nn.Module,
    tokens: torch.Tensor,
) -> None:
    """The reference is float64: PyTorch's float32 softmax of 50,257 classes is itself 1e-3 off."""
    precise = copy.deepcopy(model).double()
    for size, length in (1, 24), (3, LENGTH):
        ids = windows(tokens, size, length)
        result = graph.gradient(params, {"input_ids": ids})
        what = f"{route}, batch {size} of {length} tokens"
        loss = loss_in_pytorch(precise, ids)
        report.error(f"{what}, loss", relative_error(result.outputs["loss"], loss))
        found, expected = fetch_gradients(result, model), gradients_in_pytorch(precise, loss)
        report.error(f"{what}, worst of {len(expected)} gradients", worst_error(found, expected))
        rough = gradients_in_pytorch(model, loss_in_pytorch(model, ids))
        report.note(
            f"PyTorch in float32 is {worst_error(rough, expected):.1e} from its float64, "
            f"and Gradwire {worst_error(found, rough):.1e} from that"
        )


def check_training(
    client: gradwire.Client,
    report: Report,
    graph: gradwire.Graph,
    params: gradwire.Parameters,
    model: torch.nn.Module,
    tokens: torch.Tensor,
) -> None:
    """PyTorch takes each batch whole."""
    batches = [windows(tokens, sum(MICRO_BATCH_SIZES), LENGTH) for _ in range(STEPS)]
    total, optimizer = client.accumulator(params), params.optimizer("adamw", lr=LEARNING_RATE)
    ours, start = [], time.perf_counter()
    for batch in batches:
        loss_sum = 0.0
        for ids in batch.split(MICRO_BATCH_SIZES):
            result = graph.gradient(params, {"input_ids": ids}, into=total, weight=len(ids))
            loss_sum += len(ids) * float(result.outputs["loss"])
        optimizer.step(total, average=True, clear=True)
        ours.append(loss_sum / len(batch))
    seconds = (time.perf_counter() - start) / STEPS

    their_optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE)
    theirs = []
    for batch in batches:
        theirs.append(loss := loss_in_pytorch(model, batch))
        torch.autograd.backward(loss)
        their_optimizer.step()
        their_optimizer.zero_grad()

    for name, curve in ("Gradwire", ours), ("PyTorch", [loss.item() for loss in theirs]):
        report.note(f"{name:9}" + " ".join(f"{loss:.3f}" for loss in curve))
    claim = f"{STEPS} steps: loss {ours[0]:.2f} -> {ours[-1]:.2f}, {seconds:.2f} s a step"
    report.holds(claim, ours[-1] < ours[0])
    report.error("worst step's loss", max(map(relative_error, ours, theirs)))
