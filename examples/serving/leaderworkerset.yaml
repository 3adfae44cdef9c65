# One group is one instance. Add your weights, driver mounts and rank table.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: mindie
  labels: {trimtab.dev/placement: decode}
spec:
  replicas: 2
  rolloutStrategy: # one instance at a time, with no spare NPUs needed
    type: RollingUpdate
    rollingUpdateConfiguration: {maxUnavailable: 1, maxSurge: 0}
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    workerTemplate: # the leader's too; a leaderTemplate would need the same volumes
      metadata:
        labels: {app: mindie, trimtab.dev/collector: "true"}
      spec:
        automountServiceAccountToken: false
        # The collector must be the user that writes the dump. MindIE accepts a table whose group is its own primary one.
        securityContext: {runAsUser: 1001, runAsGroup: 1001, fsGroup: 1001}
        initContainers:
          - name: collector
            image: trimtab:0.1.0 # where you pushed it
            restartPolicy: Always # a sidecar
            args: [collect, /dump, --table, /etc/experts/..data/expert_map.json]
            ports: [{name: collector, containerPort: 9464}]
            # No liveness probe, and memory to spare: a restart of this container would recreate the whole group.
            resources:
              requests: {cpu: 50m, memory: 128Mi}
              limits: {memory: 1Gi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts:
              - {name: experts, mountPath: /etc/experts}
              - {name: dump, mountPath: /dump}
        containers:
          - name: mindie
            image: mindie # yours
            command:
              - sh
              - /etc/mindie/start.sh
              - /usr/local/Ascend/mindie/latest/mindie-service/conf/config.json
              - /usr/local/Ascend/mindie/latest/mindie-service/bin/mindieservice_daemon
            env:
              - {name: MINDIE_ENABLE_EXPERT_HOTPOT_GATHER, value: "1"} # HOTPOT is MindIE's spelling
              - {name: MINDIE_EXPERT_HOTPOT_DUMP_PATH, value: /dump}
            readinessProbe: # only the first pod listens
              exec:
                command: [bash, -c, '[[ $LWS_WORKER_INDEX != 0 ]] || : </dev/tcp/$HOSTNAME/1025']
            resources:
              limits: {huawei.com/Ascend910: 8}
            volumeMounts:
              - {name: experts, mountPath: /etc/experts}
              - {name: dump, mountPath: /dump}
              - {name: mindie, mountPath: /etc/mindie}
        volumes:
          - name: experts
            configMap: {name: decode-experts-none, optional: true} # rollout puts the revision in place of `none`
          - {name: dump, emptyDir: {}}
          - {name: mindie, configMap: {name: mindie}}
