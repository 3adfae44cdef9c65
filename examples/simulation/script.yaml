# The time and memory of a launch script, with one of its settings overridden.
apiVersion: v1
kind: ConfigMap
metadata: {name: pretrain}
data:
  pretrain.sh: |
    TP=2
    torchrun --nnodes 2 --nproc_per_node 8 pretrain_gpt.py \
      --num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 --swiglu --vocab-size 128256 \
      --num-attention-heads 32 --group-query-attention --num-query-groups 8 --untie-embeddings-and-output-weights \
      --tensor-model-parallel-size $TP --sequence-parallel --use-distributed-optimizer \
      --seq-length 8192 --micro-batch-size 1 --global-batch-size 128 --bf16 --use-flash-attn
---
apiVersion: trimtab.dev/v1alpha1
kind: SimulationRun
metadata:
  name: from-script
spec:
  cluster: {hardware: a2, devices: 16}
  training:
    script: {configMap: {name: pretrain}}
    # In a cluster a field at its default, such as tp: 1, overrides nothing; put that flag in script.args.
    parallelism: {pp: 2}
