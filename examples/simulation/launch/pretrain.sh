#!/bin/bash
# Qwen3-30B-A3B on four nodes of eight devices, with Megatron-LM.

NODES=${NODES:-4}
TP=1 PP=2 EP=16

MODEL=(
    --num-layers 48 --hidden-size 2048 --ffn-hidden-size 6144 --swiglu
    --num-attention-heads 32 --group-query-attention --num-query-groups 4 --kv-channels 128
    --num-experts 128 --moe-router-topk 8 --moe-ffn-hidden-size 768
    --vocab-size 151936 --untie-embeddings-and-output-weights
)

LAYOUT="
    --tensor-model-parallel-size $TP
    --pipeline-model-parallel-size $PP
    --expert-model-parallel-size $EP
    --moe-token-dispatcher-type flex --moe-enable-deepep
    --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather
"

torchrun --nnodes "$NODES" --nproc_per_node 8 pretrain_gpt.py "${MODEL[@]}" $LAYOUT \
    --seq-length 4096 --micro-batch-size 1 --global-batch-size $((NODES * 128)) \
    --bf16 --lr 3e-4 --data-path "$1" 2>&1 | tee pretrain.log
