"""Writes optimizers.json: where PyTorch's optimizers are after 100 steps.

Run it in an environment that has PyTorch, such as the benchmark's.
"""

import json
from pathlib import Path

import torch

CLASSES = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW", "rmsprop": "RMSprop"}
RULES = [
    ("sgd", {}),
    ("sgd", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.05}),
    ("sgd", {"lr": 0.05, "momentum": 0.8, "nesterov": True}),
    ("adam", {}),
    ("adam", {"lr": 0.05, "betas": [0.8, 0.9], "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("adamw", {}),
    ("adamw", {"lr": 0.02, "betas": [0.5, 0.95], "weight_decay": 0.2}),
    ("rmsprop", {}),
    ("rmsprop", {"lr": 0.005, "alpha": 0.9, "weight_decay": 0.1, "momentum": 0.5}),
    ("rmsprop", {"eps": 1e-3, "centered": True}),
]
START = {"w": [1.0, -2.0, 0.25], "b": [0.5]}


def train(rule, settings):
    """`b` has a gradient at every third step only, so it must count its own steps."""
    w, b = (
        torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in START.values()
    )
    optimizer = getattr(torch.optim, CLASSES[rule])([w, b], **settings)
    for step in range(100):
        optimizer.zero_grad()
        loss = (w**4 / 8 + (step % 7 - 2) * w).sum()
        (loss + (b * b + 3 * b).sum() if step % 3 == 2 else loss).backward()
        optimizer.step()
    return {"w": w.tolist(), "b": b.tolist()}


runs = [{"rule": rule, "settings": each, "end": train(rule, each)} for rule, each in RULES]
lines = ",\n".join(f"  {json.dumps(run)}" for run in runs)
Path(__file__).with_name("optimizers.json").write_text(
    f'{{"torch": "{torch.__version__}", "start": {json.dumps(START)}, "runs": [\n{lines}\n]}}\n'
)
