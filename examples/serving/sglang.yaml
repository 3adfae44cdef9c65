# SGLang 1.0 on two nodes of eight GPUs, with DeepEP. Add your weights and RDMA devices, and a claim `hotness`.
# The pods wait until sglang-placement.yaml has published its first table.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: sglang
  labels: {trimtab.dev/placement: sglang}
spec:
  replicas: 2
  rolloutStrategy: # one instance at a time, with no spare GPUs needed
    type: RollingUpdate
    rollingUpdateConfiguration: {maxUnavailable: 1, maxSurge: 0}
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    workerTemplate: # the leader's too
      metadata:
        labels: {app: sglang}
      spec:
        containers:
          - name: sglang
            image: lmsysorg/sglang:v1.0.1
            command: [python3, -m, sglang.launch_server]
            args:
              - --model-path=/models/DeepSeek-V3
              - --host=0.0.0.0
              - --dist-init-addr=$(LWS_LEADER_ADDRESS):20000
              - --nnodes=$(LWS_GROUP_SIZE)
              - --node-rank=$(LWS_WORKER_INDEX)
              - --tp-size=16 # with an all-to-all backend, also the expert-parallel group
              - --attn-dp-size=16
              - --moe-a2a-backend=deepep
              - --deepep-mode=normal # or low_latency, for decode alone; the recorder fails with auto
              - --init-expert-location=/etc/experts/expert_map.json
              - --ep-num-redundant-experts=16
              - --ep-dispatch-algorithm=dynamic # the rule that `split: Nearest` assumes
              - --expert-distribution-recorder-mode=stat
            env:
              - {name: SGLANG_EXPERT_DISTRIBUTION_RECORDER_DIR, value: /hotness/sglang}
            readinessProbe:
              httpGet: {path: /health, port: 30000}
              timeoutSeconds: 30 # the leader generates a token, and takes over a second
            resources:
              limits: {nvidia.com/gpu: 8}
            volumeMounts:
              - {name: experts, mountPath: /etc/experts}
              - {name: hotness, mountPath: /hotness}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - name: experts
            configMap: {name: sglang-experts} # the mirror, until rollout names a revision
          - {name: hotness, persistentVolumeClaim: {claimName: hotness}}
          - {name: shm, emptyDir: {medium: Memory}}
