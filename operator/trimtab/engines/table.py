"""An expert table, apart from any file format."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError

Slots = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Table:
    """Which expert each slot holds. With E routed experts, the id E is a mixed-in shared expert."""

    slots: Slots
    """[layers, routed devices, slots per device], a row for each layer of the file, dense and draft ones included."""
    shared_devices: int = 0
    """Devices in front of the routed ones that hold only the shared expert."""
    flat: bool = False
    """From a format that marks no devices: `slots` has one device until `on_devices` cuts it."""
    has_dense_rows: bool = False
    """From a format with a row for every hidden layer, which does not mark the dense ones."""
    first_layer: int = 0
    """The model's index of the first row, in a format that numbers its layers."""
    draft_layers: int = 0
    """The last rows, in a format that marks them as a draft model's."""

    @property
    def layers(self) -> int:
        return len(self.slots)

    @property
    def devices(self) -> int:
        """The whole expert-parallel group."""
        return int(self.slots.shape[1]) + self.shared_devices

    def on_devices(self, devices: int, source: object) -> Self:
        """A flat table, cut into devices."""
        width = self.slots[0].size
        if width % devices:
            raise InputError(
                f"{source} has {width} slots a layer, which {devices} devices cannot share equally; "
                "give the number of devices that it was made for."
            )
        return replace(self, slots=self.slots.reshape(self.layers, devices, -1))

    def physical_to_logical(self) -> Slots:
        """[layers, slots of all routed devices]"""
        return self.slots.reshape(self.layers, -1)


def default_layer(experts: int, devices: int, slots: int) -> Slots:
    """[devices, slots] with slot p holding expert p mod `experts`, as engines lay out a layer that has no table."""
    return (np.arange(devices * slots, dtype=np.int64) % experts).reshape(devices, slots)
