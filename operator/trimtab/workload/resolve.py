"""From the `training` field to a job: reads the files that it names, and fills in defaults."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trimtab.api.references import FileSource
from trimtab.api.training import ModelFields, ModelShape, Module, Precision, Recompute, Stack, TokenRouting, Training
from trimtab.common.errors import InputError
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import PRESETS as HARDWARE
from trimtab.fabric.hardware import Hardware
from trimtab.workload.aicb.aiob import AiobProfile, read_profile
from trimtab.workload.architecture import PRESETS, Architecture, complete
from trimtab.workload.job import TrainingJob
from trimtab.workload.launch.huggingface import read_config
from trimtab.workload.launch.script import read_script, with_script
from trimtab.workload.layout_checks import check_layout, require_divisor
from trimtab.workload.stacks import STACKS

Locate = Callable[[FileSource], Path]
_MODEL = "training.model"


def _no_files(source: FileSource) -> Path:
    raise InputError("The files that training names cannot be read here; give its sizes instead.")


class JobFiles(NamedTuple):
    """A job with its files read, which is the same for every layout."""

    training: Training
    """With what its script says."""
    model: Architecture
    profile: AiobProfile
    expert_loads: NDArray[np.float64] | None
    script_devices: int | None
    warnings: tuple[str, ...]

    @classmethod
    def read(cls, training: Training, locate: Locate = _no_files, locate_folder: Locate = _no_files) -> Self:
        """`locate` finds one file, and `locate_folder` a dump, which may be a file or a folder."""
        devices, warnings = None, list[str]()
        if training.script:
            layers = resolve_model(training.model, locate, _MODEL).layers if training.model.is_described else None
            script = read_script(locate(training.script), training.script.args, layers)
            training, devices, warnings = with_script(training, script, layers), script.devices, list(script.warnings)
            if not (training.model.vocab or training.model.preset or training.model.config):
                warnings.append("The script has no --vocab-size, so 51,200 is assumed; add it, or set model.vocab.")
        model = resolve_model(training.model, locate, _MODEL)
        warnings += model.warnings
        profile = read_profile(locate(training.kernel_times)) if training.kernel_times else AiobProfile()
        loads = _expert_loads(locate_folder(training.hotness), model, warnings) if training.hotness else None
        return cls(training, model, profile, loads, devices, tuple(warnings))

    def job(self, devices: int, hardware: Hardware) -> TrainingJob:
        training, model, sizes = self.training, self.model, self.training.parallelism
        if training.precision is Precision.FP8 and hardware.fp8_speedup == 1:
            raise InputError(f"training.precision is FP8, which {hardware.name} lacks; use BF16 or FP16.")
        etp = (sizes.etp or sizes.tp) if model.experts else sizes.tp
        layout = Layout(devices=devices, tp=sizes.tp, pp=sizes.pp, cp=sizes.cp, ep=sizes.ep, etp=etp)
        require_divisor("training.parallelism: tp x cp x pp", sizes.tp * sizes.cp * sizes.pp, "devices", devices)
        at_once = training.batch.micro * layout.dp
        global_batch = training.batch.global_ or 4 * sizes.pp * at_once
        require_divisor("training.batch.micro x the data-parallel size", at_once, "batch.global", global_batch)
        stack = training.stack or Stack(hardware.stack)
        warnings = (*self.warnings, *_without_effect(training, model, stack))
        fused = hardware.fused_permutation if training.fused_permutation is None else training.fused_permutation
        if self.script_devices not in (None, devices):
            warnings += (f"The script launches {self.script_devices:,} devices; it is simulated on {devices:,}.",)
        job = TrainingJob(
            training=training.model_copy(update={"stack": stack, "fused_permutation": fused}),
            model=model,
            layout=layout,
            micro_batches=global_batch // at_once,
            domain=hardware.domain,
            stack=STACKS[stack],
            profile=self.profile,
            expert_loads=self.expert_loads,
            warnings=warnings,
        )
        check_layout(job)
        return job


def resolve(
    training: Training, devices: int, locate: Locate = _no_files, hardware: Hardware = HARDWARE["h100"]
) -> TrainingJob:
    """`locate` finds the files that the job refers to. The hardware gives the default stack and the size of a node."""
    return JobFiles.read(training, locate, locate).job(devices, hardware)


def resolve_model(fields: ModelFields, locate: Locate = _no_files, where: str = "model") -> Architecture:
    """Errors call the fields `where`."""
    overrides = {field: size for field, size in fields if size is not None and field not in ("preset", "config")}
    if fields.config:
        return model_of_config(locate(fields.config), overrides, where)
    return _checked(ModelShape.parse((PRESETS[fields.preset] if fields.preset else {}) | overrides, where), where)


def model_of_config(path: Path, overrides: dict[str, object], where: str) -> Architecture:
    warnings: list[str] = []
    shape = ModelShape.parse(read_config(path, warnings.append) | overrides, path)
    return replace(_checked(shape, where), warnings=tuple(warnings))


def _checked(shape: ModelShape, where: str) -> Architecture:
    if shape.experts is None and (shape.top_k or shape.expert_ffn or shape.shared_expert_ffn):
        raise InputError(f"{where} has sizes of experts but no experts; set model.experts, or remove them.")
    model = complete(shape)
    if not shape.head_size:
        require_divisor(f"{where}.heads", model.heads, "model.hidden", model.hidden, "or set model.headSize")
    require_divisor(f"{where}.kvHeads", model.kv_heads, "model.heads", model.heads)
    if model.experts and model.top_k > model.experts:
        raise InputError(f"{where}.topK ({model.top_k}) is more than model.experts ({model.experts}); lower it.")
    return model


def _expert_loads(path: Path, model: Architecture, warnings: list[str]) -> NDArray[np.float64]:
    """[MoE layers, experts], over all windows."""
    from trimtab.hotness import dumps  # its readers take longer to import than most jobs to simulate

    hotness = dumps.read(path)
    if hotness.experts != model.experts:
        raise InputError(
            f"training.hotness has {hotness.experts} experts in a layer, but the model has {model.experts}; "
            "give the traffic of this model."
        )
    warnings.extend(hotness.warnings)
    loads: NDArray[np.float64] = hotness.counts.sum(axis=0, dtype=np.float64)
    return loads


def _without_effect(training: Training, model: Architecture, stack: Stack) -> Iterator[str]:
    modules, sizes = training.recompute_modules, training.parallelism
    needs: dict[str, tuple[object, object, str]] = {
        "recomputeModules": (modules, training.recompute is Recompute.SELECTIVE, "recompute: Selective"),
        "recomputeLayers": (
            training.recompute_layers is not None,
            training.recompute is Recompute.FULL,
            "recompute: Full",
        ),
        "hotness": (training.hotness, training.routing is TokenRouting.DROPLESS, "routing: Dropless"),
        "capacityPercent": (
            training.capacity_percent != 100,
            training.routing is TokenRouting.CAPACITY,
            "routing: Capacity",
        ),
        "parallelism.fp8Dispatch": (sizes.fp8_dispatch, sizes.dispatcher != "AllGather", "another dispatcher"),
    }
    parts = {
        Module.MLA_UP_PROJECTION: (model.latent_attention, "latent attention"),
        Module.MLP: (model.dense_layers or stack is not Stack.MEGATRON, "dense layers; the block of experts is `moe`"),
        Module.MOE: (model.experts, "experts"),
        Module.MOE_ACTIVATION: (model.experts, "experts"),
        Module.SHARED_EXPERTS: (model.shared_expert_ffn, "a shared expert"),
    }
    needs |= {f"recomputeModules: {module}": (True, *parts[module]) for module in modules if module in parts}
    for field, (given, used, needed) in needs.items():
        if given and not used:
            yield f"training.{field} has no effect without {needed}."
