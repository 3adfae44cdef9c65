# vLLM on two nodes of eight GPUs. vLLM loads a table by itself for one model only, so here the plugin follows it, from
# the first rebalance on. Add your weights and RDMA devices.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: deepseek
  labels: {trimtab.dev/placement: deepseek}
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
        labels: {app: deepseek}
      spec:
        initContainers:
          - name: plugin
            image: trimtab:0.1.0 # where you pushed it
            command: [cp, -R, /opt/trimtab/plugin/., /plugin]
            volumeMounts: [{name: plugin, mountPath: /plugin}]
        containers:
          - name: vllm
            image: vllm/vllm-openai:v0.36.0
            command: # only the leader serves requests
              - bash
              - -c
              - |
                if [ "$LWS_WORKER_INDEX" = 0 ]; then exec vllm serve "$@"; fi
                exec vllm serve "$@" --headless --data-parallel-start-rank $((8 * LWS_WORKER_INDEX))
              - bash
            args:
              - /models/DeepSeek-V3
              - --data-parallel-size=16
              - --data-parallel-size-local=8
              - --data-parallel-address=$(LWS_LEADER_ADDRESS)
              - --enable-expert-parallel
              - --enable-eplb
              - --eplb-config.num_redundant_experts=16
            env:
              - {name: PYTHONPATH, value: /plugin}
              - {name: TRIMTAB_TABLE, value: /etc/experts/expert_map.npz}
            readinessProbe:
              exec:
                command: [bash, -c, '[[ $LWS_WORKER_INDEX != 0 ]] || : </dev/tcp/localhost/8000']
              timeoutSeconds: 10
            resources:
              limits: {nvidia.com/gpu: 8}
            volumeMounts:
              - {name: experts, mountPath: /etc/experts}
              - {name: plugin, mountPath: /plugin}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - name: experts
            configMap: {name: deepseek-experts-none, optional: true} # rollout puts the revision in place of `none`
          - {name: plugin, emptyDir: {}}
          - {name: shm, emptyDir: {medium: Memory}}
