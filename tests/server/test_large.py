"""Tensors whose offsets don't fit in 32 bits."""

import pytest

from tests.harness import REAL_GPU, Server

ROWS, COLUMNS = 2**16 + 3, 2**16 + 4


@pytest.fixture
def client():
    """The simulator would take many minutes, so its tests force 64-bit offsets on small sizes."""
    with Server.on("cuda" if REAL_GPU else "cpu") as server, server.connect() as connected:
        yield connected


def test_every_kind_of_kernel_reaches_past_four_billion_elements(client):
    data = client.parameters(
        f"x = astype(arange({ROWS}, dtype=int32)[:, None] + arange({COLUMNS}, dtype=int32), uint8)"
    )
    text = """
        last = x.reshape(-1)[-3:]
        gathered = x[array([-1, 1])][:, -1]
        row_sum = sum(x, axis=1)[-1]
        column_sum = sum(x, axis=0)[-1]
    """
    names = ["last", "gathered", "row_sum", "column_sum"]
    found = client.graph(text).evaluate(data, outputs=names).outputs

    def element(row, column):
        return (row + column) % 256

    assert found["last"].tolist() == [element(ROWS - 1, COLUMNS - back) for back in (3, 2, 1)]
    assert found["gathered"].tolist() == [element(row, COLUMNS - 1) for row in (ROWS - 1, 1)]
    assert found["row_sum"] == sum(element(ROWS - 1, column) for column in range(COLUMNS))
    assert found["column_sum"] == sum(element(row, COLUMNS - 1) for row in range(ROWS))
