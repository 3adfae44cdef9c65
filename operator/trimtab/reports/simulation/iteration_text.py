"""A SimulationRun's summary in words, for the terminal and the report."""

from trimtab.api.network import NetworkSummary
from trimtab.api.simulation.summary import Breakdown, MemoryUse, SimulationSummary
from trimtab.api.transport import PacketSummary, RankedTransport
from trimtab.common.units import duration
from trimtab.reports.text_table import text_table

GROUP_NAMES = {
    "tp": "tensor parallel",
    "pp": "pipeline sends",
    "cp": "context parallel",
    "dp-cp": "data parallel",
    "ep": "expert parallel",
    "ep-tp": "expert tensor parallel",
    "tp-ep-mp": "expert gather",
    "ep-dp": "expert data parallel",
    "embd": "tied embeddings",
    "h2d": "host link",
}


def time_parts(breakdown: Breakdown) -> dict[str, float]:
    exposed = {f"Exposed: {GROUP_NAMES[group]}": seconds for group, seconds in breakdown.exposed_seconds.items()}
    bubble = {"Pipeline bubble": breakdown.bubble_seconds} if breakdown.bubble_seconds else {}
    return {"Compute": breakdown.compute_seconds, **exposed, **bubble}


def describe(summary: SimulationSummary) -> str:
    text = _flows(summary) if summary.flows else _iteration(summary)
    return f"{text}\n\n{_transports(summary.transports)}" if summary.transports else text


def _flows(summary: SimulationSummary) -> str:
    assert summary.flows
    times = summary.flows.fastest_seconds, summary.flows.median_seconds, summary.flows.slowest_seconds
    facts = {"Flows": "fastest {}, median {}, slowest {}".format(*map(duration, times)), **_packets(summary.packet)}
    return "\n".join([summary.headline(), "", *(f"{name:<12}{fact}" for name, fact in facts.items())])


def _packets(packet: PacketSummary | None) -> dict[str, str]:
    if packet is None:
        return {}
    paused = ", ".join(f"{one.paused} by {one.by} for {duration(one.seconds)}" for one in packet.paused_links[:3])
    return {"Packets": packet.facts(), **({"Paused": paused} if paused else {})}


def _transports(ranked: list[RankedTransport]) -> str:
    rows = [
        [
            f"{one.congestion_control or 'Ideal'}, {one.routing}",
            *map(duration, (one.mean_seconds, one.fastest_seconds, one.slowest_seconds)),
            f"{one.pauses:,}",
        ]
        for one in ranked
    ]
    return text_table(("Transport", "Mean", "Fastest", "Slowest", "Pauses"), rows)


def _iteration(summary: SimulationSummary) -> str:
    assert summary.breakdown
    assert summary.iteration_seconds
    facts = {"Layout": str(summary.layout)}
    if rate := summary.throughput:
        facts["Throughput"] = (
            f"{rate.tokens_per_second:,.0f} tokens/s, {rate.teraflops_per_device:g} model TFLOPS on each device, "
            f"{rate.global_batch:,} sequences an iteration"
        )
    if summary.memory_gibibytes:
        facts["Memory"] = _memory(summary.memory_gibibytes)
    if summary.measured_error:
        facts["Error"] = str(summary.measured_error)
    if summary.network:
        facts |= _network(summary.network) | _packets(summary.packet)
    parts = time_parts(summary.breakdown)
    width = max(map(len, parts))
    return "\n".join(
        [
            summary.headline(),
            "",
            *(f"{name:<12}{fact}" for name, fact in facts.items()),
            "",
            *(
                f"{name:<{width}}  {duration(seconds):>10}  {seconds / summary.iteration_seconds:6.1%}"
                for name, seconds in parts.items()
            ),
        ]
    )


def _network(network: NetworkSummary) -> dict[str, str]:
    facts = {
        "Other jobs": ", ".join(f"{job.name} {duration(job.iteration_seconds)}" for job in network.jobs[1:]),
        "Slowdown": ", ".join(f"{delay.traffic} traffic {delay.slowdown:.2f}x" for delay in network.traffic),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _memory(memory: MemoryUse) -> str:
    return (
        f"{memory.total:,.1f} of {memory.capacity:,.0f} GiB: weights {memory.weights:,.1f}, gradients "
        f"{memory.gradients:,.1f}, optimizer {memory.optimizer:,.1f}, activations {memory.activations:,.1f}, "
        f"runtime {memory.runtime:,.1f}"
    )
