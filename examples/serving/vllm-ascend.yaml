# vLLM-Ascend 0.18 to 0.23 on one A3 node. Add your weights and driver mounts. Do not use 0.24 to 0.26: by their source
# they route by the table but load weights in the default layout. Version 0.35 needs vllm-ascend-0.35.yaml.
# The pods wait until vllm-ascend-placement.yaml has published its first table.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
  labels: {trimtab.dev/placement: vllm}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  progressDeadlineSeconds: 1800
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      containers:
        - name: vllm
          image: vllm-ascend:v0.23.0 # yours
          command: [vllm, serve, /models/DeepSeek-V3]
          args:
            - --tensor-parallel-size=16
            - --enable-expert-parallel
            - --additional-config
            - '{"eplb_config": {"expert_map_path": "/etc/experts/expert_map.json", "num_redundant_experts": 16}}'
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            timeoutSeconds: 10
          resources:
            limits: {huawei.com/Ascend910: 16}
          volumeMounts:
            - {name: experts, mountPath: /etc/experts}
      volumes:
        - name: experts
          configMap: {name: vllm-experts} # the mirror, until rollout names a revision
