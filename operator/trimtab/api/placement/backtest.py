"""What `trimtab backtest` finds."""

from trimtab.api.base import Model
from trimtab.api.placement.summary import ScoredTraffic, TableLayout


class PolicyResult(Model):
    """How one way of choosing tables did, each on the period after those that it was chosen from."""

    imbalance: float
    """From the second period on, since no policy has a past to go by in the first."""
    moved_percent: float
    """The share of slots that a decision moves, on average over those after the first."""
    first_moved_percent: float
    """The share that the first decision moves, away from the starting table."""


class BacktestSummary(PolicyResult):
    """Trimtab's result, beside the baselines'."""

    baselines: dict[str, PolicyResult]
    """`eplb`: DeepSeek's method on each period's totals. `default`: no table. `previous`: the starting one, kept."""
    periods: int
    every: int
    """Windows in a period."""
    changes: int
    """Decisions that changed the table."""
    dispatch: str
    layout: TableLayout
    traffic: ScoredTraffic
