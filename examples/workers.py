"""Several worker processes add gradients to one accumulator, while a trainer steps.

They find the model and the accumulator by name. The trainer's step waits on the server until enough
examples have come in, so the processes need no other way to talk to each other.
"""

import multiprocessing
import secrets

import numpy as np

import gradwire

WORKERS = 3
BATCH_SIZE = 16
STEPS = 40
TRUE_WEIGHTS = np.array([2.0, -1.0, 0.5])


def work(run: str, seed: int) -> None:
    random = np.random.default_rng(seed)
    with gradwire.connect() as client:
        graph = client.graph("loss = mean((x @ w - y) ** 2)")
        try:
            params, total = client.open(f"{run}/model"), client.open(f"{run}/total")
            while True:
                x = random.normal(size=(BATCH_SIZE, len(TRUE_WEIGHTS)))
                batch = {"x": x, "y": x @ TRUE_WEIGHTS}
                graph.gradient(params, batch, into=total, weight=BATCH_SIZE)
        except gradwire.Error as error:
            # The trainer releases the accumulator when it is done.
            if error.reason not in ("HANDLE_NOT_FOUND", "NAME_NOT_FOUND"):
                raise


def train(client: gradwire.Client) -> None:
    run = f"workers-{secrets.token_hex(4)}"
    params = client.parameters({"w": np.zeros_like(TRUE_WEIGHTS)}, name=f"{run}/model")
    total = client.accumulator(params, name=f"{run}/total")
    optimizer = params.optimizer("sgd", lr=0.2)

    # gRPC's threads don't survive a fork.
    spawn = multiprocessing.get_context("spawn").Process
    workers = [spawn(target=work, args=(run, seed)) for seed in range(WORKERS)]
    try:
        for worker in workers:
            worker.start()
        steps = [
            optimizer.step(
                total,
                min_weight=WORKERS * BATCH_SIZE,
                max_wait_seconds=120,
                average=True,
                clear=True,
            )
            for _ in range(STEPS)
        ]
        print(f"version {params.version}, from {sum(step.count for step in steps)} contributions")
        print(f"w {params.fetch()['w'].round(3)}")
    finally:
        # Named objects outlive their client.
        total.release()
        params.release()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    with gradwire.connect() as trainer:
        train(trainer)
