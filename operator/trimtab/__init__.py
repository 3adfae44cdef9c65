"""Trimtab tunes clusters that serve and train large mixture-of-experts models."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.placement.rebalance import rebalance_experts

__version__ = "0.1.0"
__all__ = ["rebalance_experts"]


def __getattr__(name: str) -> object:
    """The solver takes a second to import, so it is loaded on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'trimtab' has no attribute {name!r}")
    from trimtab.placement import rebalance

    return getattr(rebalance, name)
