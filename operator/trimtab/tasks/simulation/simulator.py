"""The cluster and mode of a run: what turns an iteration into an outcome."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from trimtab.api.network import NetworkOptions, NetworkSummary, OtherJob
from trimtab.api.qos.spec import PolicyRef
from trimtab.api.qos.table import LANES_FILE, PolicyLanes
from trimtab.api.simulation.spec import Mode, SimulationSpec
from trimtab.api.training import Training
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.common.reading import read_json, refuse_newer
from trimtab.fabric.hardware import Hardware
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.simulation.training import analytical
from trimtab.simulation.training.outcome import Outcome
from trimtab.tasks.hardware import read_hardware
from trimtab.tasks.simulation.prediction import IterationPrediction, PacketFindings, sizes, traffic_rows
from trimtab.tasks.task import Inputs
from trimtab.workload.iteration import build_iteration
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Iteration
from trimtab.workload.resolve import JobFiles
from trimtab.workload.traffic import traffic

if TYPE_CHECKING:
    from trimtab.tasks.simulation.packets import Form, PacketMode


@dataclass(frozen=True)
class Simulator:
    hardware: Hardware
    devices: int
    network: NetworkOptions | None = None
    """Set in Network mode."""
    inputs: Inputs = field(default_factory=Inputs)
    progress: Progress = silent
    policy: PolicyLanes | None = None
    packets: "PacketMode | None" = None
    """Set in Packet mode, as `network` is."""

    @classmethod
    def of(cls, spec: SimulationSpec, inputs: Inputs, progress: Progress) -> Self:
        hardware = read_hardware(spec.cluster, inputs)
        network = (spec.network or NetworkOptions()) if spec.mode.has_links else None
        policy = _lanes_of(spec.qos_policy, inputs) if spec.qos_policy else None
        if network is None or spec.mode is not Mode.PACKET:
            return cls(hardware, spec.cluster.devices, network, inputs, progress, policy)
        from trimtab.tasks.simulation.packets import PacketMode  # it loads numba

        config = inputs.file(network.transport.config) if network.transport and network.transport.config else None
        form: Form = "flows" if spec.flows else "workload" if spec.workload else "training"
        packets = PacketMode.of(hardware, network, config, form)
        return cls(packets.hardware, spec.cluster.devices, network, inputs, progress, policy, packets)

    def resolve(self, training: Training, devices: int) -> TrainingJob:
        return JobFiles.read(training, self.inputs.file, self.inputs.path).job(devices, self.hardware)

    def predict(self, iteration: Iteration) -> IterationPrediction:
        hardware, layout = self.hardware, iteration.layout
        outcome, network, packets = self._simulate(iteration)
        timed = {(one, transfer_seconds(hardware, layout, one)): calls for one, calls in traffic(iteration).items()}
        return IterationPrediction(
            devices=self.devices,
            layout=sizes(layout, iteration.micro_batches),
            totals=outcome.totals(outcome.busiest),
            traffic=traffic_rows(timed),
            hardware=hardware,
            outcome=outcome,
            network=network,
            packets=packets,
        )

    def _simulate(self, iteration: Iteration) -> tuple[Outcome, NetworkSummary | None, PacketFindings | None]:
        if self.network is None:
            return analytical.simulate(iteration, self.hardware, draw=True), None, None
        from trimtab.simulation.network.simulate import simulate  # it loads numba, which no other mode needs

        iterations = [iteration, *map(self.iteration_of, self.network.jobs)]
        if self.packets:
            outcome, run = self.packets.run_jobs(iterations, self.policy, self.progress)
            return outcome, run.network_summary(), self.packets.findings(run)
        return *simulate(iterations, self.hardware, self.network, self.progress, self.policy), None

    def iteration_of(self, other: OtherJob) -> Iteration:
        try:
            return build_iteration(self.resolve(other.training, other.devices))
        except InputError as error:
            raise InputError(f"network.jobs, {other.name}: {error}") from error


def _lanes_of(policy: PolicyRef, inputs: Inputs) -> PolicyLanes:
    [name] = policy.config_map_names()
    if name not in inputs.config_maps:
        raise InputError(f"QoSPolicy {policy.name} was not given; add its manifest with -f.")
    if not (path := inputs.config_maps[name] / LANES_FILE).exists():
        raise InputError(f"QoSPolicy {policy.name} has no lanes for a training job; give it priorities or training.")
    refuse_newer(lanes := read_json(path), 1, path)
    return PolicyLanes.parse(lanes, path)
