"""The flags of a training command, which remember whether they were asked for."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from trimtab.common.errors import InputError
from trimtab.workload.launch.words import UNKNOWN

T = TypeVar("T")

# Flags that leave the time and memory of a steady iteration alone, or turn on what we take to be on.
_HARMLESS = re.compile(
    r"""(no-)?(
    (.*-)?(lr|path|dir|file|timeout|epsilon|eps|seed|coeff|scale|scaling|dropout|bias|iters)(-.*)?
    |(adam|vocab|log|save|load|eval|test|exit|wandb|tensorboard|ckpt|dist-ckpt|data(?!-parallel)|dataloader|tokenizer|tiktoken|train
        |init|embedding-init|rotary|rope|yarn|mscale|norm|master|rdzv|profile|manual-gc|timing|prompt|nccl|monitor)(-.*)?
    |use-(fused-(?!moe).*|mcore-models|flash-attn|rotary-position-embeddings|cp-send-recv-overlap|glm-rope|partial-rope|checkpoint-.*)
    |(normalization|position-embedding(-type)?|max-position-embeddings|original-max-position-embeddings|split|finetune
        |weight-decay|clip-grad|hysteresis|mock-data|num-workers|node-rank|standalone|distributed-backend|spec|stage
        |shared-storage|mmap-bin-files|create-attention-mask-in-dataloader|check-for-nan-in-loss-and-grad|beta-(fast|slow)
        |qk-layernorm|apply-layernorm-1p|attention-softmax-in-fp32|masked-softmax-fusion|make-vocab-size-divisible-by
        |transformer-impl|auto-detect-ckpt-format|override-opt.*|calculate-per-token-loss|eod-mask-loss|seq-aux
        |shape-order|max-restarts|enable-experimental|mla-mm-split|mla-fa-without-pad|router-gating-in-fp32|n-group
        |cross-entropy-.*|fp8-(amax-.*|margin|recipe)|cuda-graph-.*|ddp-.*|model-name)
    |moe-(grouped-gemm|permutation-async-comm|per-layer-logging|deepep-num-sms|enable-deepep
        |pad-expert-input-to-capacity|token-drop-policy
        |router-(load-balancing-type|score-function|dtype|pre-softmax|fusion|num-groups|padding-for-.*))
    )""",
    re.VERBOSE,
)
_LAUNCHERS_FLAGS = {"nnodes", "nproc-per-node"}  # they may be unknown, as the devices can be given beside the script


class CommandFlags:
    def __init__(self, words: Iterable[str], source: object) -> None:
        """As in argparse, a flag that is given again replaces the earlier one."""
        self.source, self.given, self.asked = source, dict[str, list[str]](), set[str]()
        values: list[str] = []
        for word in words:
            if word.startswith("--"):
                name, *values = word[2:].split("=", 1)
                self.given[name.replace("_", "-")] = values
            else:
                values.append(word)

    def values(self, *names: str) -> list[str] | None:
        """Of the last of these spellings that is given."""
        self.asked.update(names)
        return next((values for name, values in reversed(self.given.items()) if name in names), None)

    def has(self, *names: str) -> bool:
        return self.values(*names) is not None

    def text(self, *names: str) -> str | None:
        if (values := self.values(*names)) is None:
            return None
        if not values or UNKNOWN in values[0]:
            raise self.error(names, "has no value that can be known without running the script; write the value there")
        return values[0]

    def number(self, *names: str) -> int | None:
        if (text := self.text(*names)) is None:
            return None
        if not re.fullmatch(r"-?[0-9]{1,12}", text):
            raise self.error(names, f"is {text!r:.40}; it must be a whole number")
        return int(text)

    def choice(self, meanings: Mapping[str, T], *names: str) -> T | None:
        if (text := self.text(*names)) is None:
            return None
        if text not in meanings:
            raise self.error(names, f"is {text!r:.40}, which is not modelled; use one of {', '.join(meanings)}")
        return meanings[text]

    def error(self, names: Iterable[str], problem: str) -> InputError:
        return InputError(f"{self.source}: --{next(name for name in names if name in self.given)} {problem}.")

    def before_unknown_words(self) -> list[str]:
        """The flags that are followed by a word such as `$(cat more)`, where it cannot be their one value."""
        return [
            f"--{name:.80}"
            for name, values in self.given.items()
            if UNKNOWN in values[0 if name in self.asked - _LAUNCHERS_FLAGS else 1 :]
        ]

    def not_modelled(self) -> list[str]:
        return [f"--{name:.80}" for name in self.given if name not in self.asked and not _HARMLESS.fullmatch(name[:80])]
