# SGLang on eight GPUs an instance, rebalanced with no restart. Add your weights.
apiVersion: trimtab.dev/v1alpha1
kind: ExpertPlacement
metadata:
  name: sglang
spec:
  engine: SGLang
  engineVersion: "1.0.1"
  model: {preset: deepseek-v3}
  hotness:
    collectors:
      selector:
        matchLabels: {trimtab.dev/placement: sglang}
  topology: {hardware: h200, devices: 8}
  redundantExperts: 16
  solver: {split: Even} # the plugin spreads tokens over all replicas
  rollout: {strategy: Live}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sglang
spec:
  replicas: 2
  selector:
    matchLabels: {app: sglang}
  template:
    metadata:
      labels: {app: sglang, trimtab.dev/placement: sglang, trimtab.dev/collector: "true"}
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
        - name: sglang
          image: lmsysorg/sglang:v1.0.1
          command: [python3, -m, sglang.launch_server]
          args:
            - --model-path=/models/DeepSeek-V3
            - --host=0.0.0.0
            - --tp-size=8
            - --ep-size=8
            - --enable-eplb
            - --ep-num-redundant-experts=16 # must equal redundantExperts
            - --ep-dispatch-algorithm=dynamic # with DeepEP, the default would pick the nearest replica
            - --eplb-rebalance-num-iterations=1000 # passes between counts, and between chances to take a table
            - --eplb-rebalance-layers-per-chunk=4 # spreads a move over passes
          env:
            - {name: PYTHONPATH, value: /plugin} # if your image sets it, add its value here
            - {name: TRIMTAB_DUMP_PATH, value: /dump}
            - {name: TRIMTAB_TABLE, value: /table/expert_map}
          readinessProbe:
            httpGet: {path: /health, port: 30000}
            timeoutSeconds: 30 # it generates a token, and takes over a second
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
          configMap: {name: sglang-experts-live, optional: true} # the operator writes it
