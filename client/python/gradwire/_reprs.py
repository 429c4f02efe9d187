"""Short descriptions of values, for reprs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

_SHOWN_ITEMS = 8
_SHOWN_ELEMENTS = 6


def abridge(items: list[str]) -> str:
    hidden = len(items) - _SHOWN_ITEMS
    return ", ".join(items[:_SHOWN_ITEMS]) + (f" and {hidden} more" if hidden > 0 else "")


def brief(value: object) -> str:
    """As `repr`, on one line. A tensor of more than a few elements shows its type and shape."""
    if isinstance(value, Mapping):
        return f"{{{abridge([f'{key!r}: {brief(item)}' for key, item in value.items()])}}}"
    if isinstance(value, list):
        return f"[{abridge([brief(item) for item in value])}]"
    if isinstance(value, np.ndarray) and value.ndim <= 1 and 0 < value.size <= _SHOWN_ELEMENTS:
        return np.array2string(value, separator=", ", precision=6, max_line_width=1000)
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"<{value.dtype}{list(value.shape)}>"
    return repr(value)
