# Leaves to Trimtab the one field that rollout owns: the ConfigMap that the volume `experts` names.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: serving
  namespace: argocd
spec:
  project: default
  source: {repoURL: https://git.example.com/fleet.git, path: serving, targetRevision: main}
  destination: {name: in-cluster, namespace: serving}
  syncPolicy:
    automated: {selfHeal: true}
    syncOptions:
      - RespectIgnoreDifferences=true # or a sync would still put the name in Git back
  ignoreDifferences:
    - group: apps
      kind: Deployment
      jqPathExpressions: &template
        - .spec.template.spec.volumes[]? | select(.name == "experts") | .configMap.name
    - group: apps
      kind: StatefulSet
      jqPathExpressions: *template
    - group: leaderworkerset.x-k8s.io
      kind: LeaderWorkerSet
      jqPathExpressions:
        - .spec.leaderWorkerTemplate | (.leaderTemplate, .workerTemplate).spec.volumes[]? | select(.name == "experts") | .configMap.name
    - group: mindxdl.gitee.com
      kind: AscendJob
      jqPathExpressions:
        - .spec.replicaSpecs[].template.spec.volumes[]? | select(.name == "experts") | .configMap.name
    - group: disaggregatedset.x-k8s.io
      kind: DisaggregatedSet
      jqPathExpressions: &anywhere
        - .spec | .. | objects | select(.name == "experts" and has("configMap")) | .configMap.name
    - group: workloads.x-k8s.io
      kind: RoleBasedGroup
      jqPathExpressions: *anywhere
    - group: workload.serving.volcano.sh
      kind: ModelServing
      jqPathExpressions: *anywhere
