"""What the four kinds share: identity, status, and how they name their inputs and outputs."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import AwareDatetime, ConfigDict, Field, field_validator

from trimtab.api.base import API_VERSION, Model, parts
from trimtab.api.job import JobOptions
from trimtab.api.references import Output, Reference, VolumeRef

MAX_NAME_LENGTH = 40  # names go into labels and into the names of children
ResourceName = Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=MAX_NAME_LENGTH)]


class Column(NamedTuple):
    """A column of `kubectl get`, between Ready and the message."""

    name: str
    json_path: str
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    wide: bool = False


class Summary(Model):
    """The small part of a result: `status.summary`, the output of `--json`, and the source of metrics."""

    @abstractmethod
    def headline(self) -> str:
        """The result in one sentence, for the Ready condition."""


class Condition(Model):
    """One aspect of a resource's state."""

    type: str
    """Ready is always present. Reconciling (working or retrying) and Stalled (needs a person) only while true."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """The cause, as one CamelCase word."""
    message: str
    """The cause, for people."""
    observed_generation: int
    """The generation of the spec that this describes."""
    last_transition_time: AwareDatetime
    """When `status` last changed."""


class Failure(Model):
    """Work that ended in a way that trying again would not change."""

    attempt: str
    """Identifies its inputs and Job options."""
    reason: str
    """The cause, as one CamelCase word."""
    message: str
    """The cause and the fix, for people."""


class Status(Model):
    """What the operator last saw and did. Each kind adds its own `summary`."""

    observed_generation: int = -1
    """The last generation of the spec that ended Ready or Stalled."""
    conditions: list[Condition] = Field(
        [], json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """Ready, Reconciling and Stalled."""
    config_map: str | None = None
    """The ConfigMap that holds the result."""
    left_out: list[str] | None = None
    """Result files that were too big for the ConfigMap, even gzipped."""
    warnings: list[str] | None = None
    """What was odd about the input, without stopping the work."""
    job: str | None = None
    """The Job that is computing the result."""
    failure: Failure | None = None
    last_handled_reconcile_at: str | None = None
    """The last value of the annotation trimtab.dev/requested-at that was acted on."""


class Metadata(Model):
    model_config = ConfigDict(extra="ignore")

    name: ResourceName
    namespace: str = "default"
    uid: str = ""
    generation: int = 0
    annotations: dict[str, Any] = {}
    creation_timestamp: AwareDatetime | None = None


class Resource(Model):
    """A kind. Its class name is the kind's name; it narrows `spec` and `status`."""

    subject: ClassVar[str]
    """The name of its modules in `trimtab.tasks` and `trimtab.controllers`."""
    plural: ClassVar[str]
    short_names: ClassVar[tuple[str, ...]]
    columns: ClassVar[tuple[Column, ...]]
    output_suffix: ClassVar[str]
    summary_type: ClassVar[type[Summary]]

    api_version: str = API_VERSION
    kind: str
    metadata: Metadata
    spec: Model
    status: Status = Status()

    @classmethod
    def status_type(cls) -> type[Status]:
        return type(cls.model_fields["status"].default)

    @field_validator("status", mode="before")
    @classmethod
    def _from_any_release(cls, status: object) -> Status:
        return cls.status_type().from_stored(status)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def output_name(self) -> str:
        """The ConfigMap that holds this resource's result."""
        return self.output_names()[0]

    @property
    def output(self) -> Output | None:
        return next(parts(self.spec, Output), None)

    @property
    def job(self) -> JobOptions:
        return next(parts(self.spec, JobOptions), JobOptions())

    @property
    def shards(self) -> int:
        """Into how many parts, computed side by side, the work is split."""
        return 1

    @classmethod
    def outputs_of(cls, name: str) -> list[str]:
        """The ConfigMaps, of fixed name, that the result of a resource with this name goes to."""
        return [f"{name}-{cls.output_suffix}"]

    def output_names(self) -> list[str]:
        return self.outputs_of(self.name)

    def published_names(self) -> list[str]:
        """All ConfigMaps that hold its results now."""
        return self.output_names()

    def config_map_names(self) -> list[str]:
        """The ConfigMaps that the task reads."""
        return sorted({name for reference in parts(self.spec, Reference) for name in reference.config_map_names()})

    def claim_names(self) -> list[str]:
        """The claims that the task reads or writes."""
        return sorted({volume.claim_name for volume in parts(self.spec, VolumeRef)})


class ResourceRef(Reference):
    """Another resource in the same namespace, which stands for the ConfigMaps of its result."""

    target: ClassVar[type[Resource]]

    name: ResourceName
    """Its name."""

    def config_map_names(self) -> list[str]:
        return self.target.outputs_of(self.name)
