# vLLM-Ascend 0.35 on one A3 node an instance, rebalanced with no restart. Add your weights and driver mounts.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: vllm-ascend
spec:
  engine: VLLMAscend
  engineVersion: "0.35.0rc1"
  model: {preset: deepseek-v3}
  hotness:
    collectors:
      selector:
        matchLabels: {trimtab.dev/placement: vllm-ascend}
  topology: {hardware: a3, devices: 16}
  redundantExperts: 16
  rollout: {strategy: Live}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm-ascend
spec:
  replicas: 2
  selector:
    matchLabels: {app: vllm-ascend}
  template:
    metadata:
      labels: {app: vllm-ascend, trimtab.dev/placement: vllm-ascend, trimtab.dev/collector: "true"}
    spec:
      automountServiceAccountToken: false
      initContainers:
        - name: plugin
          image: trimtab:0.1.0 # where you pushed it
          command: [cp, -R, /opt/trimtab/plugin/., /plugin]
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plugin, mountPath: /plugin}
        - name: collector
          image: trimtab:0.1.0 # where you pushed it
          restartPolicy: Always # a sidecar
          args: [collect, /dump, --live, /etc/trimtab/live, --pod, $(POD_NAME), --table, /table/expert_map]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports: [{name: collector, containerPort: 9464}]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 256Mi}
          securityContext: *restricted
          volumeMounts:
            - {name: dump, mountPath: /dump}
            - {name: table, mountPath: /table}
            - {name: live, mountPath: /etc/trimtab/live}
      containers:
        - name: vllm
          image: vllm-ascend:v0.35.0rc1 # yours
          # CANN is on this image's PYTHONPATH, so the plugin is added to that and must not replace it.
          command: [sh, -c, 'PYTHONPATH=/plugin:$PYTHONPATH exec vllm serve "$@"', sh]
          args:
            - /models/DeepSeek-V3
            - --tensor-parallel-size=16
            - --enable-expert-parallel
            - --enable-eplb
            - --eplb-config.num_redundant_experts=16 # must equal redundantExperts
            - --eplb-config.step_interval=1000 # steps between counts, and between chances to take a table
            - --eplb-config.window_size=1000 # the steps of an interval that are counted; no more than it has
          env:
            - {name: TRIMTAB_DUMP_PATH, value: /dump}
            - {name: TRIMTAB_TABLE, value: /table/expert_map}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            timeoutSeconds: 10
          resources:
            limits: {huawei.com/Ascend910: 16}
          volumeMounts:
            - {name: plugin, mountPath: /plugin, readOnly: true}
            - {name: dump, mountPath: /dump}
            - {name: table, mountPath: /table, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: plugin, emptyDir: {}}
        - {name: dump, emptyDir: {}}
        - {name: table, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        - name: live
          configMap: {name: vllm-ascend-experts-live, optional: true} # the operator writes it
