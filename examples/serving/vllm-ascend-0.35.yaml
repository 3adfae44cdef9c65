# vLLM-Ascend 0.35 on two A3 nodes. Add your weights, driver mounts and network settings.
# The pods wait until vllm-ascend-0.35-placement.yaml has published its first table.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: ascend
  labels: {trimtab.dev/placement: ascend}
spec:
  replicas: 2
  rolloutStrategy: # one instance at a time, with no spare NPUs needed
    type: RollingUpdate
    rollingUpdateConfiguration: {maxUnavailable: 1, maxSurge: 0}
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    workerTemplate: # the leader's too
      metadata:
        labels: {app: ascend}
      spec:
        containers:
          - name: vllm
            image: quay.io/ascend/vllm-ascend:v0.35.0rc1-a3
            command: # only the leader serves requests
              - bash
              - -c
              - |
                if [ "$LWS_WORKER_INDEX" = 0 ]; then exec vllm serve "$@"; fi
                exec vllm serve "$@" --headless --data-parallel-start-rank $((2 * LWS_WORKER_INDEX))
              - bash
            args:
              - /models/DeepSeek-V3-w8a8
              - --quantization=ascend
              - --tensor-parallel-size=8
              - --data-parallel-size=4 # times the tensor-parallel size, the expert-parallel group
              - --data-parallel-size-local=2
              - --data-parallel-address=$(LWS_LEADER_ADDRESS)
              - --enable-expert-parallel
              - --enable-eplb
              - --eplb-config.num_redundant_experts=32
              - --additional-config.eplb_config.mode=static # otherwise it writes to the path below
              - --additional-config.eplb_config.expert_placement_path=/etc/experts/expert_map.json
            readinessProbe:
              exec:
                command: [bash, -c, '[[ $LWS_WORKER_INDEX != 0 ]] || : </dev/tcp/localhost/8000']
              timeoutSeconds: 10
            resources:
              limits: {huawei.com/Ascend910: 16}
            volumeMounts:
              - {name: experts, mountPath: /etc/experts}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - name: experts
            configMap: {name: ascend-experts} # the mirror, until rollout names a revision
          - {name: shm, emptyDir: {medium: Memory}}
