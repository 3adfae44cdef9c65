# vLLM on eight GPUs an instance, rebalanced with no restart. Add your weights.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: vllm
spec:
  engine: VLLM
  engineVersion: "0.36.0"
  model: {preset: deepseek-v3}
  hotness:
    collectors:
      selector:
        matchLabels: {trimtab.dev/placement: vllm}
  topology: {hardware: h200, devices: 8}
  redundantExperts: 16
  rollout: {strategy: Live}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 2
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm, trimtab.dev/placement: vllm, trimtab.dev/collector: "true"}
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
          image: vllm/vllm-openai:v0.36.0
          command: [vllm, serve]
          args:
            - /models/DeepSeek-V3
            - --data-parallel-size=8
            - --enable-expert-parallel
            - --enable-eplb
            - --eplb-config.num_redundant_experts=16 # must equal redundantExperts
            - --eplb-config.step_interval=1000 # steps between counts, and between chances to take a table
            - --eplb-config.window_size=1000 # the steps of an interval that are counted; no more than it has
          env:
            - {name: PYTHONPATH, value: /plugin} # if your image sets it, add its value here
            - {name: TRIMTAB_DUMP_PATH, value: /dump}
            - {name: TRIMTAB_TABLE, value: /table/expert_map}
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            timeoutSeconds: 10
          resources:
            limits: {nvidia.com/gpu: 8}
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
          configMap: {name: vllm-experts-live, optional: true} # the operator writes it
