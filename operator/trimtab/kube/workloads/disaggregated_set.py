"""DisaggregatedSets: each role is a LeaderWorkerSet, and a change to one rolls them all."""

from dataclasses import replace

from trimtab.kube.client import Kind, Object
from trimtab.kube.workloads.leader_worker_set import LeaderWorkerSetAdapter, role_of
from trimtab.kube.workloads.workload import Role

DISAGGREGATED_SET = Kind("DisaggregatedSet", "disaggregatedset.x-k8s.io/v1", "disaggregatedsets")
_NAME, _ROLE = "disaggregatedset.x-k8s.io/name", "disaggregatedset.x-k8s.io/role"


class DisaggregatedSetAdapter(LeaderWorkerSetAdapter):
    kind = DISAGGREGATED_SET
    rolls_all_roles = True

    def roles(self, found: Object) -> list[Role]:
        slices, roles = found["spec"].get("slices", 1), []
        for index, each in enumerate(found["spec"]["roles"]):
            selector = {_NAME: found["metadata"]["name"], _ROLE: each["name"]}
            role = role_of(each["spec"], f"/spec/roles/{index}/spec", selector)
            roles.append(replace(role, name=each["name"], instances=role.instances * slices, batch=slices))
        return roles
