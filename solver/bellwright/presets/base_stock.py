"""Recognizes a base-stock policy, for the presets whose orders have a lead time."""

import numpy as np

from bellwright.core.arrays import SignedIndexArray


def summarize_base_stock(orders: SignedIndexArray, positions: SignedIndexArray) -> str | None:
    """Return a summary if `orders` raise `positions` (units in stock and on order) to one level, up to a maximum."""
    max_order = int(orders.max())
    if max_order == 0:
        return "never order"
    level = int((positions + orders).max(where=orders > 0, initial=0))
    if (orders == max_order).all():
        return f"always order {max_order}"
    if (orders != np.clip(level - positions, 0, max_order)).any():
        return None
    summary = f"order up to {level}, counting stock on order"
    return summary if max_order == level else f"{summary}, but at most {max_order} at a time"
