"""What the links did over time, in equal intervals that grow with the run."""

import numpy as np
from numpy.typing import NDArray

from trimtab.simulation.packet.tables import Network

MOST_INTERVALS = 240


class LinkHistory:
    def __init__(self, expected_seconds: float) -> None:
        self.interval = max(round(2e9 * expected_seconds / MOST_INTERVALS), 1)
        """In nanoseconds."""
        self.times: list[int] = []
        self._samples: list[NDArray[np.float64]] = []

    @property
    def next_time(self) -> int:
        return (len(self.times) + 1) * self.interval

    def sample(self, net: Network, now: int) -> None:
        """Ends an interval."""
        links, queues = net.links, net.queues
        jumped = links["frozen"] * links["pace"] * (now - links["frozen_at"])
        paused = links["paused_for"] + (queues["paused"] * (now - queues["paused_at"])).sum(axis=1)
        self.times.append(now)
        self._samples.append(np.stack([links["peak"], links["sent"] + links["skipped"] + jumped, paused]))
        links["peak"] = links["queued"]
        if len(self.times) == MOST_INTERVALS:
            for earlier, later in zip(self._samples[::2], self._samples[1::2], strict=True):
                later[0] = np.maximum(earlier[0], later[0])
            self.times, self._samples, self.interval = self.times[1::2], self._samples[1::2], 2 * self.interval

    def finish(self, net: Network) -> None:
        """Ends the last interval, unless it would be empty."""
        if (now := max(int(net.counters["cursor"][0]), 1)) > max(self.times, default=0):
            self.sample(net, now)

    def peaks(self) -> NDArray[np.float64]:
        """[links]: the longest queue of each, in bytes."""
        peaks: NDArray[np.float64] = np.max([sample[0] for sample in self._samples], axis=0)
        return peaks

    def of(self, link: int) -> tuple[NDArray[np.float64], ...]:
        """Returns, for each interval: the longest queue in bytes, bytes a nanosecond, and the share spent paused."""
        peaks, sent, paused = np.array([sample[:, link] for sample in self._samples]).T
        lengths = np.diff(self.times, prepend=0)
        return peaks, np.diff(sent, prepend=0) / lengths, np.diff(paused, prepend=0) / lengths
