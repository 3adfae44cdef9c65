"""A job's layout, written as its framework's own settings. What the framework cannot say becomes a comment."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from trimtab.api.training import Module, Overlap, Recompute, Stack
from trimtab.workload.job import TrainingJob


def framework_settings(job: TrainingJob, chunk_layers: Sequence[int]) -> list[str]:
    """Lines; `chunk_layers` has the layers of each chunk along the model."""
    assert job.training.stack
    return list(WRITERS[job.training.stack](job, chunk_layers))


def _megatron(job: TrainingJob, layers: Sequence[int]) -> Iterator[str]:
    sizes, training = job.training.parallelism, job.training
    yield from _shared_flags(job)
    if len(set(layers)) > 1:
        yield f'--pipeline-model-parallel-layout "{_layout(layers, job.model.draft_layers)}"'
    elif sizes.virtual_stages > 1:
        yield f"--num-layers-per-virtual-pipeline-stage {layers[0]}"
    yield from ["--tp-comm-overlap"] * (Overlap.TP in training.overlap and sizes.tp > 1)
    yield from ["--overlap-moe-expert-parallel-comm"] * (Overlap.EP in training.overlap and sizes.ep > 1)
    if sizes.schedule != "OneFOneB":
        yield f"# Megatron-LM has no flag for the {sizes.schedule} schedule."
    if sizes.cp > 1:
        yield f"--cp-comm-type {'p2p' if sizes.context_exchange == 'Ring' else 'a2a'}"
    if sizes.zero_stage > 1:
        yield "--use-megatron-fsdp"
        yield f"--data-parallel-sharding-strategy {'optim_grads' if sizes.zero_stage == 2 else 'optim_grads_params'}"
    if training.recompute is Recompute.SELECTIVE:
        yield "--recompute-granularity selective"
        yield f"--recompute-modules {' '.join(training.recompute_modules or [Module.CORE_ATTENTION])}"


def _layout(layers: Sequence[int], drafts: int) -> str:
    """Such as `Ettt|(tttt|)*14ttmL`."""
    first, *middle, last = ("t" * count for count in layers)
    runs = [(chunk, len(list(same))) for chunk, same in groupby(middle)]
    between = "".join(f"({chunk}|)*{count}" if count > 1 else f"{chunk}|" for chunk, count in runs)
    return f"E{first}|{between}{last}{'m' * drafts}L"


def _mindspeed(job: TrainingJob, layers: Sequence[int]) -> Iterator[str]:
    sizes, training, most = job.training.parallelism, job.training, max(layers)
    yield from _shared_flags(job)
    empty = [chunk * most + at for chunk, count in enumerate(layers) for at in range(count, most)]
    is_padded = len(layers) > sizes.pp
    yield f"--num-layers {sum(layers) + is_padded * len(empty)}"  # the user's count may include empty layers
    if empty and is_padded:
        yield f"--noop-layers {','.join(map(str, empty))}"
    elif empty:
        yield f"--num-layer-list {','.join(map(str, layers))}"
    yield from ["--use-ascend-mc2"] * (Overlap.TP in training.overlap and sizes.tp > 1)
    if Overlap.EP in training.overlap and sizes.ep > 1 and sizes.schedule != "DualPipeV":
        yield f"--moe-{'allgather' if sizes.dispatcher == 'AllGather' else 'alltoall'}-overlap-comm"
    if sizes.schedule == "DualPipeV":
        yield from ("--schedules-method dualpipev", "--moe-fb-overlap")
    elif sizes.schedule != "OneFOneB":
        yield f"# MindSpeed-LLM has no flag for the {sizes.schedule} schedule."
    if sizes.virtual_stages > 1 and not job.schedule.pairs_passes:
        yield f"--num-layers-per-virtual-pipeline-stage {most}"
    if sizes.cp > 1:
        yield f"--context-parallel-algo {'megatron' if sizes.context_exchange == 'Ring' else 'ulysses'}_cp_algo"
    if sizes.zero_stage > 1:
        yield f"# Shard as ZeRO {sizes.zero_stage} does; the flag depends on the release."
    if training.recompute is Recompute.SELECTIVE:
        yield "--recompute-granularity selective"
        if training.recompute_modules:
            yield f"--recompute-modules {' '.join(training.recompute_modules)}"


def _shared_flags(job: TrainingJob) -> Iterator[str]:
    layout, training, sizes = job.layout, job.training, job.training.parallelism
    yield f"--tensor-model-parallel-size {layout.tp}"
    yield f"--pipeline-model-parallel-size {layout.pp}"
    yield f"--context-parallel-size {layout.cp}"
    if job.model.experts:
        yield f"--expert-model-parallel-size {layout.ep}"
        yield f"--expert-tensor-parallel-size {layout.etp}"
        flexible = sizes.dispatcher in ("DeepEP", "HybridEP")
        yield f"--moe-token-dispatcher-type {'flex' if flexible else sizes.dispatcher.lower()}"
        yield from [f"--moe-flex-dispatcher-backend {sizes.dispatcher.lower()}"] * flexible
    yield f"--micro-batch-size {training.batch.micro}"
    yield f"--global-batch-size {job.global_batch}"
    yield from ["--sequence-parallel"] * job.sequence_parallel
    yield from ["--use-distributed-optimizer"] * (sizes.zero_stage > 0)
    if Overlap.DP in training.overlap:
        yield from ["--overlap-grad-reduce"] + ["--overlap-param-gather"] * (sizes.zero_stage > 0)
    if training.recompute is Recompute.FULL and training.recompute_layers != 0:
        each_chunk = -(-(training.recompute_layers or 1) // sizes.virtual_stages)
        yield "--recompute-granularity full"
        yield f"--recompute-method {'block' if training.recompute_layers else 'uniform'}"
        yield f"--recompute-num-layers {each_chunk}"


def _mindformers(job: TrainingJob, layers: Sequence[int]) -> Iterator[str]:
    """Keys of its YAML file."""
    layout, training, sizes = job.layout, job.training, job.training.parallelism
    offsets = [count - job.model.layers // len(layers) for count in layers]
    by_chunk = [offsets[at : at + layout.pp] for at in range(0, len(offsets), layout.pp)]
    yield f"parallel_config.data_parallel: {layout.dp}"
    yield f"parallel_config.model_parallel: {layout.tp}"
    yield f"parallel_config.pipeline_stage: {layout.pp}"
    yield f"parallel_config.context_parallel: {layout.cp}"
    yield f"parallel_config.expert_parallel: {layout.ep}"
    yield f"parallel_config.use_seq_parallel: {job.sequence_parallel}"
    passes = "parallel_config.micro_batch_num" if layout.pp > 1 else "runner_config.gradient_accumulation_steps"
    yield f"{passes}: {job.micro_batches}"
    yield f"runner_config.batch_size: {training.batch.micro}"
    yield f"parallel.enable_parallel_optimizer: {sizes.zero_stage > 0}"
    yield f"model.model_config.pp_interleave_num: {len(by_chunk)}"
    yield f"model.model_config.offset: {by_chunk if len(by_chunk) > 1 else offsets}"
    some = training.recompute_layers is not None and [training.recompute_layers] * layout.pp
    yield f"recompute_config.recompute: {training.recompute is Recompute.FULL and (some or True)}"
    yield f"recompute_config.select_recompute: {training.recompute is Recompute.SELECTIVE}"
    if sizes.schedule != "OneFOneB":
        yield f"# Choose the {sizes.schedule} schedule too, if your release has it."


def _fsdp(job: TrainingJob, layers: Sequence[int]) -> Iterator[str]:
    """Keys of LLM Foundry's YAML file, whose strategies are PyTorch's."""
    layout, training = job.layout, job.training
    strategy = ("NO_SHARD", "SHARD_GRAD_OP", "SHARD_GRAD_OP", "FULL_SHARD")[training.parallelism.zero_stage]
    yield f"fsdp_config.sharding_strategy: {strategy}"
    yield f"fsdp_config.activation_checkpointing: {str(training.recompute is Recompute.FULL).lower()}"
    yield f"device_train_microbatch_size: {training.batch.micro}"
    yield f"global_train_batch_size: {job.global_batch}"
    if layout.dp * layout.edp < layout.devices**2:
        yield f"# Device mesh: tp {layout.tp}, cp {layout.cp}, ep {layout.ep}, pp {layout.pp}, layers {list(layers)}."


WRITERS: dict[Stack, Callable[[TrainingJob, Sequence[int]], Iterator[str]]] = {
    Stack.MEGATRON: _megatron,
    Stack.MINDSPEED: _mindspeed,
    Stack.MINDFORMERS: _mindformers,
    Stack.FSDP: _fsdp,
}
