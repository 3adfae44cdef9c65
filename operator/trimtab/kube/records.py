"""How a ConfigMap's content came to be. The record is an annotation on it, so that both are written at once."""

import json
from typing import Literal, Self

from trimtab.api import labels
from trimtab.api.base import Model
from trimtab.common.reading import refuse_newer
from trimtab.kube.client import Object
from trimtab.kube.ownership import annotations_of


class Record(Model):
    format_version: Literal[1] = 1
    inputs: str
    """Identifies everything that decided the content."""
    request: str | None = None
    """The reconcile-now request that was the latest then."""
    warnings: list[str] = []

    @classmethod
    def on(cls, config_map: Object) -> Self | None:
        """None if it is missing or was edited."""
        annotations = annotations_of(config_map)
        try:
            stored = json.loads(annotations.get(labels.RECORD) or annotations[labels.EXPORTED_RECORD])
            refuse_newer(stored, 1, f"ConfigMap {config_map['metadata']['name']}")
            return cls.from_stored(stored)
        except (KeyError, ValueError):
            return None

    def text(self) -> str:
        return self.model_dump_json(exclude_none=True)
