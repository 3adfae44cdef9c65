# TensorRT-LLM on one node of eight GPUs. Add your weights.
# The pods wait until tensorrt-llm-placement.yaml has published its first table.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorrt-llm
  labels: {trimtab.dev/placement: tensorrt-llm}
spec:
  replicas: 2
  strategy: # one instance at a time, with no spare GPUs needed
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  progressDeadlineSeconds: 1800
  selector:
    matchLabels: {app: tensorrt-llm}
  template:
    metadata:
      labels: {app: tensorrt-llm}
    spec:
      containers:
        - name: tensorrt-llm
          image: nvcr.io/nvidia/tensorrt-llm/release:1.0.0 # or later
          command:
            - bash
            - -c
            - |
              cat >/tmp/config.yaml <<EOF
              enable_attention_dp: true
              moe_config:
                backend: WIDEEP # one that has the load balancer in your version
                load_balancer: /etc/experts/expert_map.yaml
              EOF
              exec trtllm-serve /models/DeepSeek-V3 --host 0.0.0.0 --tp_size 8 --ep_size 8 \
                --extra_llm_api_options /tmp/config.yaml
          readinessProbe:
            httpGet: {path: /health, port: 8000}
            timeoutSeconds: 10
          resources:
            limits: {nvidia.com/gpu: 8}
          volumeMounts:
            - {name: experts, mountPath: /etc/experts}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: experts
          configMap: {name: tensorrt-llm-experts} # the mirror, until rollout names a revision
        - {name: shm, emptyDir: {medium: Memory}}
