"""What the admin decides when starting the operator."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trimtab.kube.job_manifest import JobPolicy


@dataclass(frozen=True)
class Settings:
    namespaces: tuple[str, ...] = ()
    """Empty for all."""
    listen: tuple[str, int] = ("127.0.0.1", 8080)
    lease: tuple[str, str] | None = None
    """Namespace and name."""
    jobs: JobPolicy = field(default_factory=JobPolicy)
    fabrics: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The namespaces that may name each fabric."""
    workers: int = 1
    orphan_grace_seconds: float = 60
