"""Prints each measured error beside its limit, and fails if one is beyond it."""

import argparse
import sys
from contextlib import closing

import torch

import gradwire
from bench.real_models import distilgpt2, resnet18
from bench.real_models.checks import Report
from bench.workers import Server

MODELS = {"resnet18": resnet18, "distilgpt2": distilgpt2}


def main() -> int:
    parser = argparse.ArgumentParser("scripts/real-models", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--device", default="auto", help="the server's; PyTorch uses the CPU")
    options = parser.parse_args()

    report = Report()
    with closing(Server(options.device)) as server:
        address = server.address()
        for name in options.models:
            torch.manual_seed(0)
            with gradwire.connect(address) as client:
                print(f"\n{MODELS[name].NAME} on {client.info().device_description}", flush=True)
                MODELS[name].check(client, report)
    print(f"\n{report.failures} of {report.count} checks failed")
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
