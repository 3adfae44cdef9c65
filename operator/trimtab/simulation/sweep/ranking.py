"""What the shards of a sweep find, and the order that follows from it."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import TrimtabError
from trimtab.simulation.sweep.variants import Variants

WHOLE = 10_000  # shares travel as hundredths of a percent
_PACKED = np.dtype(
    [
        ("gibibytes", "<f4"),
        ("seconds", "<f8"),
        ("global_batch", "<u4"),
        ("exposed", "<u2"),
        ("bubble", "<u2"),
        ("best_case", "<f8"),
    ]
)


class VariantResult(NamedTuple):
    """One variant. An invalid one has no memory, and one that does not fit has no time."""

    gibibytes: float = 0
    seconds: float = 0
    global_batch: int = 0
    exposed: int = 0
    bubble: int = 0
    best_case: float = 0
    """A merit that the variant cannot pass; 0 if none was worked out."""


def pack(trials: Sequence[VariantResult]) -> bytes:
    """A shard's results, family by family. Neighbouring families cost alike, so they are dealt to shards in turn."""
    return zlib.compress(np.array(trials, _PACKED).tobytes())


def merit_of(tokens_per_second: float, devices: int, per_device: bool) -> float:
    return tokens_per_second / devices if per_device else tokens_per_second


@dataclass(frozen=True, eq=False)
class Ranking:
    variants: Variants
    trials: NDArray[Any]
    """A record with the fields of `VariantResult` for each variant."""
    per_device: bool

    @classmethod
    def of(cls, variants: Variants, shards: Sequence[bytes], per_device: bool) -> Self:
        trials = np.zeros(len(variants.values), _PACKED)
        families = variants.families()
        for index, shard in enumerate(shards):
            own = [variant for family in families[index :: len(shards)] for variant in family]
            found = np.frombuffer(zlib.decompress(shard), _PACKED)
            if len(found) != len(own):
                raise TrimtabError(f"Shard {index} tried other variants than this sweep has; did an input file change?")
            trials[own] = found
        return cls(variants, trials, per_device)

    def trial(self, index: int) -> VariantResult:
        return VariantResult(*self.trials[index].item())

    @cached_property
    def pruned(self) -> NDArray[np.bool_]:
        """[variants]. A shard knows only its own best, so it may have simulated some of them all the same."""
        best = max(map(self.merit, np.flatnonzero(self.trials["seconds"]).tolist()), default=0)
        best_cases = self.trials["best_case"]
        pruned: NDArray[np.bool_] = (best_cases > 0) & (best_cases < (1 - self.variants.within) * best)
        return pruned

    @cached_property
    def order(self) -> list[int]:
        """The variants that fit, best first. Ties go to the one that needs less memory, and then to the earlier."""
        timed = np.flatnonzero((self.trials["seconds"] > 0) & ~self.pruned).tolist()
        return sorted(timed, key=lambda index: (-self.merit(index), self.trial(index).gibibytes))

    @cached_property
    def too_big(self) -> list[int]:
        """Smallest first."""
        misfits = np.flatnonzero((self.trials["gibibytes"] > 0) & (self.trials["seconds"] == 0) & ~self.pruned).tolist()
        return sorted(misfits, key=lambda index: self.trial(index).gibibytes)

    @cached_property
    def invalid(self) -> list[int]:
        return list(np.flatnonzero((self.trials["gibibytes"] == 0) & ~self.pruned).tolist())

    def tokens_per_second(self, index: int) -> float:
        trial, training = self.trial(index), self.variants.base.training
        assert training
        return trial.global_batch * training.sequence_length / trial.seconds

    def merit(self, index: int) -> float:
        devices = self.variants.settings(index).get("devices", self.variants.base.cluster.devices)
        return merit_of(self.tokens_per_second(index), devices, self.per_device)

    def behind_percent(self, index: int) -> float:
        return 100 * (1 - self.merit(index) / self._best_merit)

    @cached_property
    def _best_merit(self) -> float:
        return self.merit(self.order[0])
