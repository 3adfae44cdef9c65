#!/bin/bash
set -e
export NODES=${NODES:-4} SIZE="${1:-small}"
TP=2 PP=2; let EP=TP*2
case $SIZE in
    small | tiny) LAYERS=8 ;;
    *) LAYERS=$(expr 8 \* $PP) ;;
esac
MODEL=(--num-layers $LAYERS --hidden-size 2048 --ffn-hidden-size 6144 --num-attention-heads 32 --swiglu)
MODEL+=(--multi-latent-attention --q-lora-rank 768 --kv-lora-rank 512 --qk-pos-emb-head-dim 64 --v-head-dim 128)
if [[ $EP -gt 1 && -n "$SIZE" ]]; then
    MOE="--num-experts 16 --moe-router-topk 2 --moe-ffn-hidden-size 768 --moe-layer-freq '([0]*1+[1]*7)'
        --moe-shared-expert-intermediate-size 768 --moe-expert-capacity-factor 1.25 --mtp-num-layers 1
        --moe-router-num-groups 4 --moe-router-group-topk 2 --expert-tensor-parallel-size 1"
fi
cat > notes.txt <<END
--num-layers 99
END
launch() {
    torchrun --nnodes "$NODES" --nproc_per_node=8 pretrain_gpt.py "${MODEL[@]}" $MOE "$@" \
        --tensor-model-parallel-size $TP --pipeline-model-parallel-size $PP --expert-model-parallel-size $EP \
        --pipeline-model-parallel-layout 'Et*2|t*2|(t|)*1tttmL' --sequence-parallel --vocab-size 32000 \
        --recompute-granularity full --recompute-method block --recompute-num-layers 1 --window-size 128,0 \
        --micro-batch-size 1 --global-batch-size $((NODES * 16)) --bf16 2>&1 | tee `date +%s`.log
}
for length in 4096; do launch --seq-length $length; done
