"""A folder that format 1 wrote must load for ever. Never write tests/data/state again."""

import shutil

import numpy as np

from tests.harness import ROOT, assert_tensors
from tests.importer.models import floats, linear
from tests.state.support import DAMAGED, serving
from tests.state.training import RULES, Job


def populate(client):
    """What made the folder."""
    for rule in RULES:
        Job(client, rule).advance(6)
    client.import_onnx(linear(), then="loss = sum(y)", name="linear", graph_name="linear/graph")


def observe(client):
    graph, params = client.open("linear/graph"), client.open("linear")
    sets = [params, graph.gradient(params, {"x": floats(2, 3)}).grads]
    for rule in RULES:
        job = Job(client, rule)
        assert job.position == 6
        job.advance(4)
        sets += [job.params, job.optimizer.state(), job.total]
    return [each.fetch() for each in sets]


def test_a_folder_of_format_1_resumes(tmp_path):
    with serving(tmp_path / "fresh") as (_, client):
        populate(client)
        names, expected = client.names(), observe(client)
    folder = shutil.copytree(ROOT / "tests" / "data" / "state" / "format-1", tmp_path / "old")
    with serving(folder) as (server, client):
        assert (client.names(), server.metrics()[DAMAGED]) == (names, 0)
        # Another processor may round otherwise.
        for found, wanted in zip(observe(client), expected, strict=True):
            assert_tensors(found, wanted, rtol=np.finfo("float16").eps, atol=1e-4)
