"""The solver's tuned parameters, for Level 1 and Level 2."""

from typing import NamedTuple

from trimtab.api.placement.spec import Algorithm


class Cooling(NamedTuple):
    """One annealing run. Temperature and smoothing fall geometrically from the initial value to the final one."""

    initial_temperature: float
    """As a share of one device's part in the excess imbalance, or of the penalty on a move if there is one."""
    final_temperature: float
    recount_share: float = 0.0
    """The share of the work that goes to changing replica counts; it pays only at low temperatures."""
    initial_smoothing: float = 0.25
    """The standard deviation added to every device's load, as a share of the excess imbalance."""
    final_smoothing: float = 0.06
    sweeps: int = 32
    """How often the thresholds are reset, at the least."""
    tournament: int = 2
    """A scan takes the slot on the costliest device among this many drawn at random."""


class ForecastParameters(NamedTuple):
    windows: int = 128
    """A longer history has its neighbouring windows merged."""
    weight_power: float = 0.5
    """A window counts as this power of its tokens."""
    components: int = 6
    """The principal components that are followed over time, given three windows for each."""
    jump_deviations: float = 6.0
    """An error of more standard deviations than this is a sudden change."""
    lookahead: float = 0.5
    """The drift to guard against, as a share of that over the whole horizon."""
    reach: float = 2.0
    """At a horizon of this many histories, the present counts half."""
    factors: int = 16
    """The patterns of correlated noise that each layer keeps."""
    shrinkage: float = 0.25
    """The windows for each expert at which the noise's covariance is half trusted."""
    prior_windows: int = 6
    """The windows at which an expert's own variance is trusted as much as that typical of its load."""


class SolverParameters(NamedTuple):
    """The defaults are Level 1's. A scan, the unit of work, tries one slot against all others."""

    # The traffic model
    scenarios: int = 24
    """The most clusters that windows are merged into."""
    components: int = 6
    """Principal components that count as signal, given four windows for each."""
    prior_windows: int = 3
    """How many windows it takes to trust an expert's own variance as much as that typical of its load."""
    few_windows: int = 24
    """Up to this many are each a scenario of their own."""
    bandwidth: float = 0.12
    """The variance of the noise on those, as a share of that between nearest neighbours."""
    forecast: ForecastParameters = ForecastParameters()
    tiny_slots: int = 16
    """A layer this small has too few tables to fit noise with, so it is placed for exactly the windows seen."""
    tiny_windows: int = 256

    draw_variance: float = 0.15
    """Under nearest dispatch, senders with no replica on their node may each draw one for good (SGLang's `static`),
    or for every token (`dynamic`). With this share of the former's variance, a table suits both."""
    spread_allowance: float = 0.01
    """The imbalance under an even split that is given up for a table which suits nearest dispatch too."""

    # The work on each layer
    work: float = 8e6
    """In slots times scenarios scanned."""
    depth: int = 2
    """Scales the work on layers too small to use all of it."""
    margins: tuple[float, ...] = (2.0,)
    """One start for each: the standard deviations added to an expert's load when replicas are first counted."""
    least_scans: int = 8000
    """Below this, one long run beats two short ones."""
    first_anneal: Cooling = Cooling(0.2, 0.01)
    recount: Cooling = Cooling(0.003, 0.001, recount_share=0.9)
    reanneal: Cooling = Cooling(0.12, 0.01)
    walk_slots: int = 32
    """Layers of at most this many slots end with a Metropolis walk."""
    walk_steps: int = 500
    exact_work: float = 0.0
    """CP-SAT's limit on a tiny layer, in its deterministic seconds; 0 leaves it out."""

    # Starting from a previous table
    least_gain: float = 0.003
    """The imbalance that moving a whole layer must save; a single move must save its part of that."""
    penalties: int = 14
    """How many falling penalties on a move each layer is annealed at."""
    warm_anneal: Cooling = Cooling(0.15, 0.04, recount_share=0.8, sweeps=8, tournament=4)
    """A round of a re-solve in which moves are dear."""
    warm_scans: float = 1.0
    """In the first round, for each slot; the nth round has n times as many."""
    warm_rounds: int = 6
    warm_tolerance: float = 0.1
    """The rounds end with one that gains less than this share of the excess imbalance."""

    @property
    def starts(self) -> int:
        return len(self.margins)


LEVEL1 = SolverParameters()
LEVEL2 = SolverParameters(
    scenarios=32,
    work=5.5e8,
    depth=12,
    margins=(2.0, 1.0, 4.0, 0.5, 3.0, 8.0),
    walk_steps=6000,
    exact_work=0.4,
    warm_anneal=Cooling(0.35, 0.04, recount_share=0.4, sweeps=8, tournament=4),
    warm_scans=8.0,
    warm_rounds=4,
    warm_tolerance=0.02,
)


def parameters_for(algorithm: Algorithm, layers: int) -> SolverParameters:
    """A problem with few layers is over in a moment anyway, so each of them may walk further."""
    level = LEVEL2 if algorithm is Algorithm.LEVEL2 else LEVEL1
    return level._replace(walk_steps=level.walk_steps * max(16 // layers**2, 1))
