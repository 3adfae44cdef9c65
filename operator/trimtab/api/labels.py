"""Every label, annotation and finalizer that Trimtab reads or writes."""

from trimtab.api.base import GROUP

# Set by users
PLACEMENT = f"{GROUP}/placement"
"""Label by which a workload, or under Live a pod, opts in to the rollouts of the placements that it names (`a_b`)."""
ALLOW_JOBS = f"{GROUP}/allow-jobs"
"""Label by which a claim opts in to being mounted by Jobs."""
COLLECTOR = f"{GROUP}/collector"
"""Label by which the chart's PodMonitor finds the pods that have a collector."""
ENGINE_FACTS = f"{GROUP}/engine-facts"
"""Annotation by which a workload states what its manifest does not show, such as `devices=16, version=0.35.0`."""
REQUESTED_AT = f"{GROUP}/requested-at"
"""Annotation on a resource; any new value makes it read volumes and collectors again, and retry what failed."""

# Set by Trimtab
MANAGED_BY = "app.kubernetes.io/managed-by"
OWNER_KIND = f"{GROUP}/owner-kind"
OWNER_NAME = f"{GROUP}/owner-name"
REVISION = f"{GROUP}/revision"
"""Label on a table. On a pod, an annotation that names the table assigned to it."""
FAILED = f"{GROUP}/failed"
"""Annotation on a revision whose rollout failed, with why."""
RECORD = f"{GROUP}/record"
"""Annotation that says how a ConfigMap's content came to be."""
EXPORTED_RECORD = f"{GROUP}/exported-record"
"""The same on a revision that lives in Git. The operator never changes it, and never deletes such a revision."""
HOLD = f"{GROUP}/rollout"
"""Finalizer on the old pods of an instance, until all of them have stopped."""
