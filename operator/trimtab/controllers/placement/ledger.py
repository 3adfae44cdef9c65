"""A placement's revisions as they stand in the cluster, and keeping their ConfigMaps whole."""

from collections.abc import Collection

from trimtab.api import labels
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.kube import config_maps
from trimtab.kube.client import CONFIG_MAP, Client, Object
from trimtab.kube.ownership import Key, annotations_of
from trimtab.kube.revisions import Revision, lives_in_git, mirror_name
from trimtab.kube.workloads import config_maps_in_use


class Ledger:
    def __init__(self, client: Client, placement: ExpertPlacement) -> None:
        self._client, self._placement, self._owner = client, placement, Key.of(placement)
        namespace, report = self._owner.namespace, filter(None, [placement.status.report])
        self._found = {
            name: found
            for name in sorted({*client.cached_names(CONFIG_MAP, namespace, self._owner.selector), *report})
            if (found := client.get(CONFIG_MAP, namespace, name)) and self._owner.owns(found)
        }
        # Looked up by name too, in case the cache lags or someone has stripped their labels.
        self._find(placement.output_name)
        for past in placement.status.history or []:
            self._find(placement.revision_name(past.revision))

        mirror = self._found.get(mirror_name(self._owner))
        self.has_report = placement.report_name in self._found
        self.mirrored = Revision.within(mirror) if mirror else None
        # The mirror holds a second copy of the live revision, so either can restore the other.
        intact = filter(None, map(Revision.within, self._found.values()))
        self.revisions = {each.name: each for each in sorted(intact, key=lambda each: each.record.sequence)}
        self.failed = {
            name: why
            for name in self.revisions
            if (found := self._found.get(placement.revision_name(name)))
            and (why := annotations_of(found).get(labels.FAILED))
        }
        """Why, for each revision whose rollout failed."""

    @property
    def newest_first(self) -> list[Revision]:
        return sorted(self.revisions.values(), key=lambda revision: -revision.record.sequence)

    @property
    def latest(self) -> Revision | None:
        """The outcome of the last solve. One that was imported counts only if there has been none here."""
        solved_here = [each for each in self.newest_first if labels.RECORD in annotations_of(self._config_map(each))]
        return next(iter(solved_here or self.newest_first), None)

    @property
    def next_sequence(self) -> int:
        return 1 + max((revision.record.sequence for revision in self.revisions.values()), default=0)

    def add(self, revision: Revision) -> None:
        self._ensure(revision.config_map(self._owner))
        self.revisions[revision.name] = revision

    def restore_all(self) -> None:
        """Give every revision an intact ConfigMap."""
        for revision in self.revisions.values():
            found = self._found.get(self._placement.revision_name(revision.name))
            if not (found and lives_in_git(found) and Revision.within(found) == revision):
                self._ensure(revision.config_map(self._owner))

    def mirror(self, live: Revision) -> None:
        self._ensure(live.mirror(self._owner))

    def retract_mirror(self) -> None:
        """Delete the mirror, unless a pod could not start without it."""
        name = mirror_name(self._owner)
        if name in self._found and name not in config_maps_in_use(self._client, self._owner.namespace):
            self._client.delete(CONFIG_MAP, self._found.pop(name))

    def mark_failed(self, revision: str | None, why: str | None) -> None:
        """Mark a revision on its ConfigMap, so that the mark outlives the status. With no `why`, clear the mark."""
        if revision in self.revisions and self.failed.get(revision) != why:
            name = self._placement.revision_name(revision)
            annotations = {key: text for key, text in annotations_of(self._found[name]).items() if key != labels.FAILED}
            annotations |= {labels.FAILED: why} if why else {}
            changed = self._found[name] | {"metadata": self._found[name]["metadata"] | {"annotations": annotations}}
            self._found[name] = self._client.replace(CONFIG_MAP, changed)
            self.failed = {name: cause for name, cause in (self.failed | {revision: why}).items() if cause}

    def prune(self, needed: Collection[str]) -> None:
        """Delete revisions past the history limit, unless `needed` names their ConfigMaps or anything mounts them."""
        surplus = {
            name: revision
            for revision in self.newest_first[self._placement.spec.history_limit :]
            if (name := self._placement.revision_name(revision.name)) not in needed
            and not lives_in_git(self._config_map(revision))
        }
        if surplus:
            for name in surplus.keys() - config_maps_in_use(self._client, self._owner.namespace):
                self._client.delete(CONFIG_MAP, self._found.pop(name))
                del self.revisions[surplus[name].name]

    def _config_map(self, revision: Revision) -> Object:
        return self._found[self._placement.revision_name(revision.name)]

    def _find(self, name: str) -> Object | None:
        if name not in self._found and (found := config_maps.read_own(self._client, self._owner, name)):
            self._found[name] = found
        return self._found.get(name)

    def _ensure(self, wanted: Object) -> None:
        name = wanted["metadata"]["name"]
        self._found[name] = config_maps.ensure(self._client, wanted, self._find(name))
