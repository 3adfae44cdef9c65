"""The events to come, in order of time and then of scheduling.

Nearly all are due within microseconds, and go in constant time into a wheel with a slot for each nanosecond. A heap
takes the rest, including the past events of an operation that is being caught up with.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from trimtab.common.compiled import kernel_inlined, kernel_unmanaged
from trimtab.simulation.network.tables import NOBODY, Table
from trimtab.simulation.packet.tables import NEVER, TRANSMIT, WHEEL_SLOTS, Network


@kernel_inlined
def new_event(net: Network, kind: int, subject: int) -> int:
    counters = net.counters[0]
    number: int = counters.first_free_event
    event = net.events[number]
    counters.first_free_event = event.next
    counters.free_events -= 1
    event.kind, event.subject = kind, subject
    return number


@kernel_inlined
def free_event(net: Network, number: int) -> None:
    counters = net.counters[0]
    net.events[number].next, counters.first_free_event = counters.first_free_event, number
    counters.free_events += 1


@kernel_inlined
def schedule(net: Network, number: int, time: int) -> None:
    counters = net.counters[0]
    if not 0 <= time - counters.cursor < WHEEL_SLOTS:
        _push(net.heap, net.counters, number, time)
        return
    slot = time & WHEEL_SLOTS - 1
    if net.busy_slots[slot >> 6] >> (slot & 63) & 1:
        net.events[net.wheel[slot, 1]].next = number
    else:
        net.wheel[slot, 0] = number
        net.busy_slots[slot >> 6] |= 1 << (slot & 63)
        counters.busy_words |= 1 << (slot >> 6)
    net.wheel[slot, 1] = number


@kernel_inlined
def schedule_on(net: Network, number: int, link: int, time: int) -> None:
    """Schedules an event that belongs to a link."""
    event = net.events[number]
    event.link, event.due = link, time - net.links[link].lag
    schedule(net, number, time)


@kernel_inlined
def wake(net: Network, number: int, time: int) -> None:
    """Makes sure that a link looks for something to send at that time, or before."""
    link = net.links[number]
    if time < link.wake_at:
        link.wake_at = time
        schedule_on(net, new_event(net, TRANSMIT, NOBODY), number, time)


@kernel_inlined
def next_time(net: Network) -> int:
    counters = net.counters[0]
    time: int = net.heap[0].time if counters.heap_size else NEVER
    if counters.busy_words:
        slot = counters.cursor & WHEEL_SLOTS - 1
        bits = net.busy_slots[slot >> 6] >> (slot & 63)
        if bits:
            slot += trailing_zeros(bits)
        else:
            later = counters.busy_words & -2 << (slot >> 6)
            word = trailing_zeros(later if later else counters.busy_words)
            slot = (word << 6) + trailing_zeros(net.busy_slots[word])
        time = min(time, counters.cursor + (slot - counters.cursor & WHEEL_SLOTS - 1))
    return time


@kernel_inlined
def take(net: Network, time: int) -> int:
    """Removes and returns the first event, whose time `next_time` has given."""
    counters = net.counters[0]
    counters.cursor = max(counters.cursor, time)
    if counters.heap_size and net.heap[0].time == time:
        return _pop(net.heap, net.counters)
    slot = time & WHEEL_SLOTS - 1
    number = net.wheel[slot, 0]
    net.wheel[slot, 0] = net.events[number].next
    if number == net.wheel[slot, 1]:
        net.busy_slots[slot >> 6] &= ~(1 << (slot & 63))
        if not net.busy_slots[slot >> 6]:
            counters.busy_words &= ~(1 << (slot >> 6))
    return int(number)


@kernel_inlined
def chance(net: Network) -> float:
    """Draws from [0, 1), with Knuth's linear congruential generator."""
    counters = net.counters[0]
    counters.random = counters.random * 6364136223846793005 + 1442695040888963407
    return float(counters.random >> 32 & 0xFFFFFFFF) / (1 << 32)


@kernel_unmanaged
def _push(heap: Table, all_counters: Table, number: int, time: int) -> None:
    counters = all_counters[0]
    place = counters.heap_size
    counters.heap_size += 1
    counters.heap_order += 1
    while place and heap[place - 1 >> 1].time > time:
        heap[place] = heap[place - 1 >> 1]
        place = place - 1 >> 1
    heap[place].time, heap[place].order, heap[place].event = time, counters.heap_order, number


@kernel_unmanaged
def _pop(heap: Table, all_counters: Table) -> int:
    all_counters[0].heap_size -= 1
    first, size, place = heap[0].event, all_counters[0].heap_size, 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _before(heap, child + 1, child)
        if _before(heap, size, child):
            break
        heap[place], place = heap[child], child
    heap[place] = heap[size]
    return int(first)


@kernel_inlined
def _before(heap: Table, one: int, other: int) -> bool:
    a, b = heap[one], heap[other]
    return bool(a.time < b.time or (a.time == b.time and a.order < b.order))
