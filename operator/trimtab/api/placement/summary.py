"""What a solve says about the table that it made."""

import hashlib
from typing import Annotated, Literal

from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.resource import Summary
from trimtab.api.serving import StepGain

Revision = Annotated[str, Field(pattern=r"^r[0-9a-f]{10}$", max_length=11)]
Baseline = Literal["Previous", "Recorded", "Default"]


def revision_of(table: bytes) -> str:
    """A table's name, from the bytes of its file."""
    return f"r{hashlib.sha256(table).hexdigest()[:10]}"


class Imbalance(Model):
    """The busiest device's load over the mean, each summed over windows and layers. 1 is perfect."""

    before: float
    """Of the previous table, or else of the table that the dump was recorded under, or else of the default layout."""
    after: float
    """Of this table, on the traffic that it was fitted to."""
    held_out: float | None = None
    """Forecast for later traffic, from windows held back from the fit. Absent with too few windows."""
    eplb: float | None = None
    """Of the table that DeepSeek's EPLB method makes for the same traffic and slots."""
    lower_bound: float
    """No table with these slots that the engine loads can do better on this traffic."""
    nearest_replica: float | None = None
    """Of this table, if each sender used its nearest replica, as SGLang does with an all-to-all backend."""
    observed: float | None = None
    """What the devices really saw during the recording, where the dump shows it."""

    @property
    def eplb_breaks_a_rule(self) -> bool:
        """EPLB knows no engine's limits and may put an expert twice on a device, so it can pass the bound."""
        return self.eplb is not None and self.eplb < self.lower_bound


class TableLayout(Model):
    """What a table's file does not say about itself."""

    engine: str
    """The engine that it was made for."""
    engine_version: str | None = None
    """That engine's version, if one was given."""
    layers: int
    """MoE layers that the traffic covered."""
    dense_layers: int = 0
    """Dense layers in front of those, if the table has rows for them or counts them."""
    draft_layers: int = 0
    """Rows after those, for MTP."""
    experts: int
    """Routed experts in a layer."""
    devices: int
    """The expert-parallel group, excluded devices included."""
    excluded_devices: list[int] = []
    """Devices that the table leaves out."""
    shared_expert: str = "Internal"
    """Where the shared expert runs."""
    shared_devices: int = 0
    """Leading devices of the table that hold only the shared expert."""
    slots_per_device: int
    """Slots on each of the other devices."""
    redundant_experts: int
    """Extra slots per layer, over the devices of the table."""

    @property
    def ranks(self) -> list[int]:
        """The rank in the group of each device of the table."""
        return sorted(set(range(self.devices)) - set(self.excluded_devices))

    @property
    def routed_devices(self) -> int:
        return self.devices - len(self.excluded_devices) - self.shared_devices

    @property
    def mixed(self) -> bool:
        return self.shared_expert == "Mixed"


class ScoredTraffic(Model):
    """The hotness that a table was scored on."""

    windows: int
    """Stretches of time, each scored apart."""
    tokens: int
    """Tokens received, summed over experts, layers and windows."""
    generated: bool = False
    """The traffic was made up, not recorded."""
    forecast_from: int | None = None
    """If the table was planned for a forecast: the windows behind that, of which the latest were scored."""


class PlacementGain(StepGain):
    """A simulated step of the placement's phase, on the traffic that the table was fitted to."""

    basis: str
    """What was simulated."""
    calibrated: bool
    """Whether steps of such a model on this hardware were compared with measurements."""
    fits: bool
    """Whether a device has the memory for the table and the cache."""


class PlacementSummary(Summary):
    """What a table is worth, predicted from recorded traffic."""

    revision: Revision
    """The table's name."""
    imbalance: Imbalance
    baseline: Baseline | None = None
    """Which layout `imbalance.before` is of."""
    dispatch: str | None = None
    """The choice of replica that the figures assume: RankModulo (rank r uses replica r mod n), Nearest or Even."""
    moved_percent: float | None = None
    """Share of slots whose expert was not on that device in the previous table."""
    moves: int | None = None
    """The number of those slots."""
    cross_node_moves: int | None = None
    """Moves whose expert was on no device of that node either."""
    kept_because: str | None = None
    """Why the previous table was kept, if it was."""
    replaced_because: str | None = None
    """Why the previous table could not stay, however little the new one gains."""
    timed_out: bool | None = None
    """The safety time limit cut the search short, so another run may give another table."""
    layout: TableLayout | None = None
    traffic: ScoredTraffic | None = None
    serving: PlacementGain | None = None

    def headline(self) -> str:
        if self.kept_because:
            return f"Imbalance {self.imbalance.after:.3f} with {self.revision}, which stays. {self.kept_because}"
        step = f" A simulated step takes {self.serving}: {self.serving.rates}." if self.serving else ""
        before, after, eplb = self.imbalance.before, self.imbalance.after, self.imbalance.eplb
        caveat = ", whose table is not valid here" if self.imbalance.eplb_breaks_a_rule else ""
        baseline = f" ({eplb:.3f} with DeepSeek's EPLB{caveat})" if eplb else ""
        return f"Imbalance {before:.3f} before, {after:.3f} with {self.revision}{baseline}.{step}"


class Redundancy(Model):
    """What one number of redundant experts is worth."""

    redundant_experts: int
    """Extra slots per layer, over all devices."""
    slots_per_device: int
    """Slots on each routed device."""
    imbalance: float
    """Of a Level 1 table, on the traffic that it was fitted to."""
    held_out: float | None = None
    """Forecast for later traffic."""
    lower_bound: float
    """No table with these slots can do better on this traffic."""
    step_seconds: float | None = None
    """Simulated on the later half of the windows, with a table for the earlier half. Absent if the model is unknown."""
    tokens_per_second_per_device: float | None = None
    """At that pace."""
    fits: bool | None = None
    """Whether a device has the memory for these slots and the cache."""


class Advice(Model):
    """Imbalance against redundancy."""

    options: list[Redundancy]
    """From the fewest slots up."""
    recommended: int
    """The fewest redundant experts past which more slots gain little: in step time, or else in imbalance."""
    basis: str | None = None
    """What the step times were simulated for."""
    slot_gigabytes: float | None = None
    """Device memory that one slot takes, where the model is known."""
