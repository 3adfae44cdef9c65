"""Round robin among groups, so that a crowd in one group holds up no other."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

Group = TypeVar("Group", bound=Hashable)
Item = TypeVar("Item", bound=Hashable)


class Turns(Generic[Group, Item]):
    """The group that was served longest ago goes next; within a group, the first in is the first out."""

    def __init__(self) -> None:
        self._groups: OrderedDict[Group, OrderedDict[Item, None]] = OrderedDict()

    def add(self, group: Group, item: Item) -> None:
        """An item may wait in several groups, and is taken once."""
        if group not in self._groups:
            self._groups[group] = OrderedDict()
            self._groups.move_to_end(group, last=False)
        self._groups[group][item] = None

    def waiting(self, is_open: Callable[[Group], bool] = bool) -> Iterator[tuple[Group, Item]]:
        """Give the items of the open groups, the next in turn first."""
        return ((group, item) for group, items in self._groups.items() if is_open(group) for item in items)

    def take(self, group: Group, item: Item) -> Item:
        self._groups.move_to_end(group)
        for items in self._groups.values():
            items.pop(item, None)
        return item
