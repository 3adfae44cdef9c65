"""A training job on a number of devices, with its defaults filled in and its sizes checked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trimtab.api.references import FileSource
from trimtab.api.training import ModelShape, Overlap, Training
from trimtab.common.errors import InputError
from trimtab.fabric.groups import Layout
from trimtab.workload.aicb.aiob import AiobProfile, read_profile
from trimtab.workload.architecture import PRESETS, Architecture, complete
from trimtab.workload.huggingface import read_config
from trimtab.workload.schedules import SCHEDULES
from trimtab.workload.schedules.passes import Schedule

Locate = Callable[[FileSource], Path]


@dataclass(frozen=True)
class TrainingJob:
    training: Training
    model: Architecture
    layout: Layout
    micro_batches: int
    """In one iteration of one data-parallel replica."""
    profile: AiobProfile

    @property
    def global_batch(self) -> int:
        return self.micro_batches * self.training.batch.micro * self.layout.dp

    @cached_property
    def schedule(self) -> Schedule:
        return SCHEDULES["OneFOneB"](self.layout.pp, self.training.parallelism.virtual_stages, self.micro_batches)

    @property
    def tokens(self) -> int:
        """Of one micro-batch, on one context-parallel rank."""
        return self.training.batch.micro * self.training.sequence_length // self.layout.cp

    @property
    def sequence_parallel(self) -> bool:
        return self.training.parallelism.sequence_parallel and self.layout.tp > 1

    @property
    def own_tokens(self) -> int:
        """Those that a rank holds between two tensor-parallel regions."""
        return self.tokens // self.layout.tp if self.sequence_parallel else self.tokens

    @property
    def gradient_bytes(self) -> int:
        return 4 if self.training.fp32_gradients else 2

    def hides(self, traffic: Overlap) -> bool:
        return traffic in self.training.overlap


def _no_files(source: FileSource) -> Path:
    raise InputError("training.model.config and training.kernelTimes cannot be read here; give the sizes instead.")


def resolve(training: Training, devices: int, locate: Locate = _no_files) -> TrainingJob:
    """`locate` finds the files that the job refers to."""
    sizes = training.parallelism
    model = resolve_model(training.model, locate)
    etp = (sizes.etp or sizes.tp) if model.experts else sizes.tp
    layout = Layout(devices=devices, tp=sizes.tp, pp=sizes.pp, cp=sizes.cp, ep=sizes.ep, etp=etp)
    _divides("parallelism: tp x cp x pp", sizes.tp * sizes.cp * sizes.pp, "devices", devices)
    at_once = training.batch.micro * layout.dp
    global_batch = training.batch.global_ or 4 * sizes.pp * at_once
    _divides("batch.micro x the data-parallel size", at_once, "batch.global", global_batch)
    profile = read_profile(locate(training.kernel_times)) if training.kernel_times else AiobProfile()
    job = TrainingJob(training, model, layout, global_batch // at_once, profile)
    _check_tensors(job)
    _check_pipeline(job)
    _check_experts(job)
    return job


def resolve_model(shape: ModelShape, locate: Locate = _no_files) -> Architecture:
    overrides = {field: size for field, size in shape if size is not None and field not in ("preset", "config")}
    if shape.preset:
        shape = ModelShape.parse(PRESETS[shape.preset] | overrides, "training.model")
    elif shape.config:
        path = locate(shape.config)
        shape = ModelShape.parse(read_config(path) | overrides, path)
    if shape.experts is None and (shape.top_k or shape.expert_ffn or shape.shared_expert_ffn):
        raise InputError("training.model has sizes of experts but no experts; set model.experts, or remove them.")
    model = complete(shape)
    if not shape.head_size:
        _divides("model.heads", model.heads, "model.hidden", model.hidden, "or set model.headSize")
    _divides("model.kvHeads", model.kv_heads, "model.heads", model.heads)
    return model


def _check_tensors(job: TrainingJob) -> None:
    model, tp, cp = job.model, job.layout.tp, job.layout.cp
    _divides("parallelism.tp", tp, "model.heads", model.heads)
    if tp % model.kv_heads:  # with more ranks than key heads, each head is copied
        _divides("parallelism.tp", tp, "model.kvHeads", model.kv_heads)
    if model.dense_layers:
        _divides("parallelism.tp", tp, "model.ffn", model.ffn)
    if job.training.parallelism.context_exchange == "Ulysses":
        _divides("parallelism: tp x cp", tp * cp, "model.heads", model.heads, "or use contextExchange: Ring")
    _divides("parallelism.cp", cp, "sequenceLength", job.training.sequence_length)
    if job.sequence_parallel:
        _divides("parallelism: tp x cp", tp * cp, "sequenceLength", job.training.sequence_length)


def _check_pipeline(job: TrainingJob) -> None:
    sizes, layers = job.training.parallelism, job.model.layers
    chunks = len(job.schedule.routes[0])
    if chunks > layers:
        raise InputError(
            f"training.parallelism: pp x virtualStages ({chunks}) is more than model.layers ({layers}); lower one."
        )
    if not sizes.uneven_stages:
        _divides("parallelism: pp x virtualStages", chunks, "model.layers", layers, "or set unevenStages: true")


def _check_experts(job: TrainingJob) -> None:
    model, layout = job.model, job.layout
    if not model.experts:
        if layout.ep > 1:
            raise InputError(f"training.parallelism.ep is {layout.ep}, but the model has no experts; set ep: 1.")
        return
    if model.top_k > model.experts:
        raise InputError(f"training.model.topK ({model.top_k}) is more than model.experts ({model.experts}); lower it.")
    if layout.tp > 1 and not job.sequence_parallel:
        raise InputError("training.parallelism: a MoE model with tp above 1 needs sequenceParallel: true.")
    _divides("parallelism.ep", layout.ep, "model.experts", model.experts)
    unset = "" if job.training.parallelism.etp or layout.etp == 1 else "or set etp, which is tp by default"
    _divides("parallelism.etp", layout.etp, "model.expertFFN", model.expert_ffn, unset)
    _divides("parallelism.tp", layout.tp, "model.sharedExpertFFN", model.shared_expert_ffn)
    _divides("parallelism: etp x ep x pp", layout.etp * layout.ep * layout.pp, "devices", layout.devices, unset)


def _divides(part_name: str, part: int, whole_name: str, whole: int, other_fix: str = "") -> None:
    if whole % part:
        fix = f"change one of them, {other_fix}" if other_fix else "change one of them"
        raise InputError(f"training.{part_name} ({part}) does not divide {whole_name} ({whole}); {fix}.")
