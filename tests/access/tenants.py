"""The tenants of the tests' servers."""

import gradwire

TOKENS = {"red": "secret-of-red-0123456789", "blue": "secret-of-blue-0123456789"}


def works(server, **options):
    """Whether a new client gets a right gradient."""
    try:
        with server.connect(retry_seconds=0, **options) as client:
            return client.graph("loss = w * w").gradient({"w": 3.0}).grads.fetch() == {"w": 6}
    except gradwire.Error as error:
        if error.code.name not in {"UNAUTHENTICATED", "UNAVAILABLE"}:
            raise
        return False
