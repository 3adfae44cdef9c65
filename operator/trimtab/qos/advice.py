"""Warnings about settings that do nothing, or not what they seem to."""

from collections.abc import Iterator
from itertools import pairwise

from trimtab.api.qos.spec import Inference, Level, PolicyMode, QoSSpec, Roce
from trimtab.api.qos.summary import NEGLIGIBLE_PERCENT, WORTHWHILE_PERCENT, Prediction, QoSSummary
from trimtab.fabric.hardware import Hardware
from trimtab.qos.levels import CLASS_OF, HOST, QOS_VALUE, UNMARKED_QOS_VALUE

_PACKETS_AGREE = 1.25
_HIGHEST_LANE_SEEN = 5
_NOT_ALWAYS_MADE = {
    "intra-dp-cp": "more than one distributed-optimizer instance",
    "inter-dp-cp": "more than one distributed-optimizer instance",
    "hcp": "hierarchical context parallelism",
}


def warnings_about(spec: QoSSpec, summary: QoSSummary, hardware: Hardware | None) -> Iterator[str]:
    """Yields a policy's warnings; `hardware` is that of `spec.cluster`."""
    if spec.mode is PolicyMode.AUTO and not spec.is_planned:
        yield "mode Auto does nothing without training: serving pods take the levels in inference."
    if spec.is_for_training:
        yield from _about_priorities(spec, summary)
        yield from _about_roce(spec, summary, hardware)
    elif spec.roce is Roce.MARKED:
        yield "roce: Marked does nothing for serving pods; it is a flag of a training job."
    if spec.network and not spec.training:
        yield "network does nothing without training, the job to plan for."
    if summary.prediction:
        yield from _about_the_job(spec, summary.prediction)
    if summary.prediction and hardware and hardware.calibrated:  # the verdict itself says "uncalibrated"
        yield from hardware.caveats
    if spec.template:
        yield from _about_the_template(spec, summary)
    if spec.inference:
        yield from _about_serving(spec.inference, summary)


def _about_priorities(spec: QoSSpec, summary: QoSSummary) -> Iterator[str]:
    if "tp-dp-cp" in spec.priorities:
        yield "priorities.tp-dp-cp does nothing: MindSpeed makes that group without its name, so it is always Middle."
    for name, need in _NOT_ALWAYS_MADE.items():
        if name in spec.priorities:
            yield f"priorities.{name} does nothing unless the job runs with {need}."
    if HOST in spec.priorities and not spec.has_switch and not summary.prediction:
        yield "priorities.h2d does nothing on a2, where host traffic passes no switch."
    if not spec.is_planned and len(set(summary.priorities.values())) == 1:
        yield "All groups are on one level, so none of the job's traffic goes before the rest; set priorities."


def _about_roce(spec: QoSSpec, summary: QoSSummary, hardware: Hardware | None) -> Iterator[str]:
    fits_one_block = spec.cluster and hardware and spec.cluster.devices <= hardware.domain
    if summary.roce and not fits_one_block:
        yield "RoCE traffic is marked, so the RoCE network must keep priorities 3, 4 and 5 lossless, and serve 5 first."
    elif not spec.has_switch:
        yield "The priorities do nothing: a2 has lanes only on RoCE, and the job sends no marked traffic over it."
    elif summary.roce:
        yield "roce: Marked does nothing: the job fits in one block, and sends nothing over RoCE."


def _about_the_job(spec: QoSSpec, prediction: Prediction) -> Iterator[str]:
    present = {name for each in prediction.classes if each.switched for name in (each.name, *each.groups)}
    for name in spec.priorities:
        if name in CLASS_OF and name not in present | _NOT_ALWAYS_MADE.keys():
            yield f"priorities.{name} does nothing for this job, which sends no such traffic through a switch."
    if prediction.gain_percent <= -NEGLIGIBLE_PERCENT:
        yield "The job is slower in simulation than with no QoS; remove priorities, and let mode Auto choose."
    for job in prediction.jobs[1:]:
        if -job.gain_percent > max(prediction.gain_percent, WORTHWHILE_PERCENT):
            yield f"Job {job.name} loses {-job.gain_percent:.1f}% by this policy, which is more than this job gains."
    for one in prediction.packet_check.transfers if prediction.packet_check else ():
        if one.seconds > _PACKETS_AGREE * one.ideal_seconds and prediction.is_worthwhile:
            yield (
                f"As packets, {one.traffic} takes {one.seconds / one.ideal_seconds:.1f} times as long at its worst "
                "contention as the plan assumes; run the job in mode Packet before you rely on the gain."
            )


def _about_the_template(spec: QoSSpec, summary: QoSSummary) -> Iterator[str]:
    priorities = {row.qos: row.priority for row in summary.table}
    for lower, higher in pairwise(Level if spec.is_for_training else ()):
        if priorities[QOS_VALUE[higher]] <= priorities[QOS_VALUE[lower]]:
            yield (
                f"template does not serve {higher} (qos {QOS_VALUE[higher]}) before {lower} (qos {QOS_VALUE[lower]}), "
                "so the levels do not mean what they say."
            )
    if (lane := max(row.lane for row in summary.table)) > _HIGHEST_LANE_SEEN:
        yield f"template uses lane {lane}; published tables stop at {_HIGHEST_LANE_SEEN}, so check that it exists."


def _about_serving(inference: Inference, summary: QoSSummary) -> Iterator[str]:
    if inference.dispatch_combine is not Inference().dispatch_combine:
        yield "inference.dispatchCombine does nothing with present drivers, which do not mark that traffic."
    for plan in summary.inference:
        if plan.name == "bulk" and plan.qos < UNMARKED_QOS_VALUE:
            yield (
                f"inference.bulk takes qos {plan.qos}, which may not reach collectives: HCCL marks them "
                f"{UNMARKED_QOS_VALUE}, and the device keeps the larger value."
            )
