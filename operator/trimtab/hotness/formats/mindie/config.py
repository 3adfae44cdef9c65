"""`model_gen_config.json`, which MindIE's rank 0 writes beside its dump."""

from pathlib import Path

from pydantic import ConfigDict, Field, field_validator

from trimtab.api.base import Model
from trimtab.api.placement.spec import MAX_DEVICES
from trimtab.common.reading import read_json
from trimtab.hotness.limits import MAX_EXPERTS, MAX_LAYERS

CONFIG_NAME = "model_gen_config.json"
MAX_CONFIG_BYTES = 1 << 20


class DumpConfig(Model):
    model_config = ConfigDict(extra="ignore")

    layers: int = Field(alias="num_moe_layers", ge=1, le=MAX_LAYERS)
    experts: int = Field(alias="num_of_experts", ge=1, le=MAX_EXPERTS)
    top_k: int | None = Field(None, alias="num_of_selected_experts", ge=1, le=MAX_EXPERTS)
    shared_ranks: int = Field(0, alias="num_dangling_shared_experts", ge=0, lt=MAX_DEVICES)
    table_path: str | None = Field(None, alias="eplb_expert_map_file", max_length=4096)
    """A path inside the serving pod. It is never opened."""

    @field_validator("top_k", mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        return value[0] if isinstance(value, list) and value else value


def read_config(path: Path) -> DumpConfig:
    document = read_json(path, MAX_CONFIG_BYTES)
    if isinstance(document, dict):
        document = {key.lower(): value for key, value in document.items()}
    return DumpConfig.parse(document, path)
