"""What differs between training frameworks on the same hardware. `python -m benchmarks.training --fit` fits these."""

from typing import NamedTuple

from trimtab.api.training import Stack


class StackCosts(NamedTuple):
    """Factors are on the work that we count for Megatron's fused kernels. The defaults are estimates."""

    launch_seconds: float
    """The host's time for each kernel or collective that we count."""
    launches_per_expert: float = 0.1
    """What each further expert adds to a grouped product, in kernels."""
    elementwise: float = 1
    """Norms, activations, residual sums and the loss."""
    attention: float = 1
    permutation: float = 1
    """Sorting tokens by expert, and back."""
    unfused_permutation: float = 4
    """The same by general gather and scatter kernels, on sizes that change with the routing."""
    hidden_tp: float = 1
    """The share of a product that can hide its tensor-parallel transfer, of what Megatron's can."""
    copy_bytes: float = 0
    """With ZeRO 3: what each pass moves for each parameter, to cast it and copy it in and out of flat buffers."""
    splits_gradients: bool = False
    """Whether ZeRO 1 keeps only its own share of the gradients."""


# The runs on Ascend cannot tell the chip's share in `elementwise` from the stack's, so both of its stacks have all.
STACKS = {
    Stack.MEGATRON: StackCosts(launch_seconds=91.5e-6, launches_per_expert=0.12, permutation=1.55),
    Stack.MINDSPEED: StackCosts(launch_seconds=76.5e-6, elementwise=2.31, unfused_permutation=12.3, hidden_tp=0.508),
    Stack.MINDFORMERS: StackCosts(
        launch_seconds=0,  # it runs a compiled graph
        elementwise=2.31,
        unfused_permutation=12.3,
        hidden_tp=0.202,
        splits_gradients=True,
    ),
    Stack.FSDP: StackCosts(launch_seconds=80e-6, elementwise=1.68, attention=1.77, copy_bytes=8.69),
}
