{{- define "trimtab.operatorRules" -}}
- apiGroups: [trimtab.dev]
  resources: {{ include "trimtab.plurals" . }}
  verbs: [get, list, watch]
- apiGroups: [trimtab.dev]
  resources:
    {{- range include "trimtab.plurals" . | fromJsonArray }}
    - {{ . }}/status
    {{- end }}
  verbs: [patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
# Inputs and results.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete]
# Jobs, the claims that they mount, and the logs that carry their results.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims, pods/log]
  verbs: [get]
# Rollout: point a workload at a table, and stop the pods of an instance together.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, patch, delete]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, list, watch, patch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, watch, patch]
- apiGroups: [mindxdl.gitee.com]
  resources: [ascendjobs]
  verbs: [get, list, watch, patch]
- apiGroups: [disaggregatedset.x-k8s.io]
  resources: [disaggregatedsets]
  verbs: [get, list, watch, patch]
- apiGroups: [workloads.x-k8s.io]
  resources: [rolebasedgroups]
  verbs: [get, list, watch, patch]
- apiGroups: [workload.serving.volcano.sh]
  resources: [modelservings]
  verbs: [get, list, watch, patch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
{{- end }}

{{- define "trimtab.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "trimtab.fullname" . }}]
  verbs: [get, update]
{{- end }}

{{- /* A role with these rules, bound to the operator: in `namespace`, or cluster-wide if that is empty. */}}
{{- define "trimtab.grant" }}
{{- $role := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "trimtab.labels" .root | fromYaml) }}
{{- if .namespace }}{{ $_ := set $metadata "namespace" .namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "trimtab.serviceAccount" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "trimtab.fullname" . }}
{{- include "trimtab.grant" (dict "root" . "name" (print $name "-lease") "namespace" .Release.Namespace "rules" "trimtab.leaseRules") }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "trimtab.grant" (dict "root" $ "name" $name "namespace" . "rules" "trimtab.operatorRules") }}
{{- end }}
{{- end }}
