"""A small client over the official one: objects are plain dicts, and every request has a timeout."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import kubernetes
import urllib3

from trimtab.common.errors import TrimtabError

Object = dict[str, Any]
FIELD_MANAGER = "trimtab"
PAGE_SIZE = 500
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


class Kind(NamedTuple):
    name: str
    api_version: str
    plural: str

    def path(self, namespace: str | None, name: str = "") -> str:
        root = f"/apis/{self.api_version}" if "/" in self.api_version else "/api/v1"
        return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", self.plural, name]))


CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
CONFIG_MAP = Kind("ConfigMap", "v1", "configmaps")
CRD = Kind("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions")
EVENT = Kind("Event", "v1", "events")
JOB = Kind("Job", "batch/v1", "jobs")
LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases")
DISRUPTION_BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
POD = Kind("Pod", "v1", "pods")


class ApiError(TrimtabError):
    """The API server refused a request, or (with `code` 0) could not be reached."""

    def __init__(self, code: int, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""


class Client:
    def __init__(self, configuration: Any, namespace: str = "default", timeout: float = 30) -> None:
        self.configuration = configuration
        self.namespace = namespace
        """The namespace of the kubeconfig's context."""
        self._timeout = timeout
        self._api = kubernetes.client.ApiClient(configuration)

    @classmethod
    def connect(cls, kubeconfig: Path | None = None, context: str | None = None) -> Self:
        """Connect by this kubeconfig; else as kubectl would; else, in a pod, as its service account."""
        configuration = kubernetes.client.Configuration()
        configuration.connection_pool_maxsize = 64
        configuration.retries = False  # a failed pass is retried as a whole
        file = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
        try:
            if not file and "KUBERNETES_SERVICE_HOST" in os.environ:
                kubernetes.config.load_incluster_config(configuration)
                return cls(configuration)
            kubernetes.config.load_kube_config(file, context, client_configuration=configuration, persist_config=False)
            contexts, current = kubernetes.config.list_kube_config_contexts(file)
        except kubernetes.config.ConfigException as error:
            raise TrimtabError(f"Found no cluster to talk to ({error}); set KUBECONFIG.") from error
        chosen = next((each for each in contexts if each["name"] == context), current)
        return cls(configuration, chosen["context"].get("namespace", "default"))

    def with_timeout(self, timeout: float) -> "Client":
        return Client(self.configuration, self.namespace, timeout)

    def server_is_ready(self) -> bool:
        return self._read(self._send("GET", "/readyz", {})) == b"ok"

    def serves(self, kind: Kind, namespace: str | None) -> bool:
        return self._unless_missing("GET", kind.path(namespace), limit="1") is not None

    def get(self, kind: Kind, namespace: str | None, name: str) -> Object | None:
        return self._unless_missing("GET", kind.path(namespace, name))

    def list(self, kind: Kind, namespace: str | None, labels: Mapping[str, str | None] | None = None) -> list[Object]:
        """List the objects with these labels, where None is any value. A kind that is not installed has none."""
        query, items = {"labelSelector": _selector(labels or {}), "limit": str(PAGE_SIZE)}, []
        while page := self._unless_missing("GET", kind.path(namespace), **query):
            items += [item | {"kind": kind.name} for item in page["items"]]
            if not (token := page["metadata"].get("continue")):
                break
            query["continue"] = token
        return items

    def cached_names(self, kind: Kind, namespace: str, labels: Mapping[str, str]) -> set[str]:
        """Name the objects with these labels, from the API server's cache, which may lag by a moment.

        For `list`, an API server on an older etcd reads the whole namespace, however few objects match.
        """
        query = {"labelSelector": _selector(labels), "resourceVersion": "0"}
        accept = {"Accept": _METADATA_ONLY.format("List")}
        page = json.loads(self._read(self._send("GET", kind.path(namespace), query, headers=accept)))
        return {item["metadata"]["name"] for item in page["items"] or ()}

    def create(self, kind: Kind, body: Object) -> Object:
        path = kind.path(body["metadata"].get("namespace"))
        return self._json("POST", path, {"apiVersion": kind.api_version, "kind": kind.name} | body)

    def replace(self, kind: Kind, body: Object) -> Object:
        """Write the whole object. That fails with a conflict if it has changed since `body` was read."""
        path = kind.path(body["metadata"].get("namespace"), body["metadata"]["name"])
        return self._json("PUT", path, {"apiVersion": kind.api_version, "kind": kind.name} | body)

    def patch(self, kind: Kind, found: Object, changes: Mapping[str, Any], subresource: str = "") -> Object:
        """Set values by JSON pointer, unless `found` has been replaced by a namesake or fails a test.

        A pointer that starts with `?` is such a test: the value there must be the one given.
        """
        metadata = found["metadata"]
        operations = [
            {"op": "test" if pointer.startswith("?") else "add", "path": pointer.removeprefix("?"), "value": value}
            for pointer, value in {"?/metadata/uid": metadata["uid"], **changes}.items()
        ]
        path = f"{kind.path(metadata.get('namespace'), metadata['name'])}/{subresource}".rstrip("/")
        return self._json("PATCH", path, operations, "application/json-patch+json")

    def annotate(self, kind: Kind, found: Object, annotations: Mapping[str, str]) -> None:
        """Add annotations to an object, if it is still there."""
        path = kind.path(found["metadata"].get("namespace"), found["metadata"]["name"])
        try:
            self._json("PATCH", path, {"metadata": {"annotations": annotations}}, "application/merge-patch+json")
        except ApiError as error:
            if error.code != 404:
                raise

    def delete(self, kind: Kind, found: Object) -> None:
        """Delete this very object, and never a namesake that has taken its place."""
        metadata = found["metadata"]
        options = {"preconditions": {"uid": metadata["uid"]}, "propagationPolicy": "Background"}
        self._unless_missing("DELETE", kind.path(metadata.get("namespace"), metadata["name"]), options)

    def log(self, pod: Object) -> str:
        path = f"{POD.path(pod['metadata']['namespace'], pod['metadata']['name'])}/log"
        return self._read(self._send("GET", path, {"limitBytes": 32 << 20})).decode(errors="replace")

    def watch_metadata(self, kind: Kind, namespace: str | None, selector: str, since: str) -> Iterator[Object]:
        """Watch events for up to five minutes. With `since` empty, every existing object comes first."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": 300}
        query |= {"labelSelector": selector, "resourceVersion": since}
        accept = {"Accept": _METADATA_ONLY.format("")}
        response = self._send("GET", kind.path(namespace), query, headers=accept, timeout=330)
        try:
            yield from map(json.loads, response)
        except (urllib3.exceptions.HTTPError, json.JSONDecodeError) as error:
            raise ApiError(0, f"The watch of {kind.plural} broke: {error}") from error
        finally:
            response.close()

    def _unless_missing(self, method: str, path: str, body: object = None, **query: str) -> Object | None:
        try:
            found: Object = json.loads(self._read(self._send(method, path, query, body)))
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return found

    def _json(self, method: str, path: str, body: object, content_type: str = "application/json") -> Object:
        response = self._send(method, path, {"fieldManager": FIELD_MANAGER}, body, {"Content-Type": content_type})
        found: Object = json.loads(self._read(response))
        return found

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: object = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Any:
        parameters = [(key, value) for key, value in query.items() if value]
        _, url, all_headers, _, _ = self._api.param_serialize(
            method,
            path,
            query_params=parameters,
            header_params={"Content-Type": "application/json", **(headers or {})},
            auth_settings=["BearerToken"],
        )
        timeouts = (min(self._timeout, 10), timeout or self._timeout)
        patience = self._timeout / 3
        while True:
            try:
                response = self._api.call_api(method, url, all_headers, body, _request_timeout=timeouts).response
            except (urllib3.exceptions.HTTPError, kubernetes.client.ApiException) as error:
                raise ApiError(0, f"Cannot reach the API server at {self.configuration.host}: {error}") from error
            if response.status < 400:
                return response
            asked = response.headers.get("Retry-After", "")
            refusal = ApiError(response.status, _refusal(self._read(response)), int(asked) if asked.isdecimal() else 0)
            # A throttled request was not carried out, so it is safe to send again. A long wait is the caller's.
            if refusal.code != 429 or (patience := patience - max(1, refusal.retry_after)) < 0:
                raise refusal
            time.sleep(max(1, refusal.retry_after))

    def _read(self, response: Any) -> bytes:
        try:
            return bytes(response.data)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"The API server's answer broke off: {error}") from error


class Action(Protocol):
    """A change to the cluster that has been decided on."""

    def apply(self, client: Client) -> None: ...


def _selector(labels: Mapping[str, str | None]) -> str:
    return ",".join(key if value is None else f"{key}={value}" for key, value in labels.items())


def _refusal(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError):
        return body[:200].decode(errors="replace").strip()
