"""Whether a model can be split as a layout asks."""

from trimtab.common.errors import InputError
from trimtab.workload.job import TrainingJob


def check_layout(job: TrainingJob) -> None:
    """Raises InputError, with the fields to change."""
    _check_tensors(job)
    _check_pipeline(job)
    _check_experts(job)


def require_divisor(part_name: str, part: int, whole_name: str, whole: int, other_fix: str = "") -> None:
    if whole % part:
        fix = f"change one of them, {other_fix}" if other_fix else "change one of them"
        raise InputError(f"{part_name} ({part}) does not divide {whole_name} ({whole}); {fix}.")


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
    chunks, name = len(job.schedule.routes[0]), "pp x virtualStages" if sizes.schedule == "OneFOneB" else "its chunks"
    if sizes.stage_layers:
        if len(sizes.stage_layers) not in (sizes.pp, chunks) or sum(sizes.stage_layers) != layers:
            raise InputError(
                f"training.parallelism.stageLayers has ({len(sizes.stage_layers)}) entries that add up to "
                f"({sum(sizes.stage_layers)}); give one for each stage ({sizes.pp}) or each chunk ({chunks}), "
                f"adding up to model.layers ({layers})."
            )
    elif chunks > layers + 2 * sizes.uneven_stages:  # the embedding and the loss may each be a chunk of their own
        raise InputError(f"training.parallelism: {name} ({chunks}) is more than model.layers ({layers}); lower one.")
    elif not sizes.uneven_stages:
        _divides(f"parallelism: {name}", chunks, "model.layers", layers, "or set unevenStages: true")


def _check_experts(job: TrainingJob) -> None:
    model, layout = job.model, job.layout
    if not model.experts:
        if layout.ep > 1:
            raise InputError(f"training.parallelism.ep is {layout.ep}, but the model has no experts; set ep: 1.")
        return
    if layout.tp > 1 and not job.sequence_parallel:
        raise InputError("training.parallelism: a MoE model with tp above 1 needs sequenceParallel: true.")
    _divides("parallelism.ep", layout.ep, "model.experts", model.experts)
    unset = "" if job.training.parallelism.etp or layout.etp == 1 else "or set etp, which is tp by default"
    _divides("parallelism.etp", layout.etp, "model.expertFFN", model.expert_ffn, unset)
    _divides("parallelism.tp", layout.tp, "model.sharedExpertFFN", model.shared_expert_ffn)
    _divides("parallelism: etp x ep x pp", layout.etp * layout.ep * layout.pp, "devices", layout.devices, unset)


def _divides(field: str, part: int, whole_name: str, whole: int, other_fix: str = "") -> None:
    require_divisor(f"training.{field}", part, whole_name, whole, other_fix)
