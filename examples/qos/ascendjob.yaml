# The job that auto.yaml describes. Add your model's flags, data, and driver mounts; MindSpeed needs npu-smi too.
# pretrain_gpt.py is Megatron-LM's, with plain MindSpeed. MindSpeed-LLM has no --aiqos, and refuses these flags.
apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: pretrain
  labels: {framework: pytorch, ring-controller.atlas: ascend-910b}
  annotations:
    sp-block: "128" # as the policy's cluster.spBlock
spec:
  schedulerName: volcano
  runPolicy:
    schedulingPolicy: {minAvailable: 8, queue: default}
  successPolicy: AllWorkers
  replicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &pod # every role needs the same flags
        metadata:
          labels: {ring-controller.atlas: ascend-910b}
        spec:
          automountServiceAccountToken: false
          nodeSelector: {accelerator-type: module-a3-16-super-pod}
          containers:
            - name: ascend
              image: megatron-with-mindspeed # yours
              envFrom:
                - configMapRef: {name: pretrain-qos} # the pod waits until the policy is rendered
              command: [bash, -c]
              # $AIQOS_ARGS takes no quotes and no eval. RANK is the pod's index.
              args:
                - |
                  echo "QoS plan $AIQOS_HASH"
                  exec torchrun --nnodes 8 --nproc-per-node 16 --node-rank "$RANK" \
                    --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" pretrain_gpt.py \
                    --tensor-model-parallel-size 8 --pipeline-model-parallel-size 4 --sequence-parallel \
                    --seq-length 8192 --global-batch-size 256 --micro-batch-size 1 \
                    --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather \
                    $AIQOS_ARGS
              resources:
                limits: {huawei.com/Ascend910: 16}
    Worker:
      replicas: 7
      restartPolicy: Never
      template: *pod
