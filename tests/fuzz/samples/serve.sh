#!/bin/bash
set -a
: "${TP:=8}"
TABLE=/etc/experts/expert_map.json
FLAGS=(--enable-expert-parallel -tp "$TP" --data-parallel-size=$((16 / TP)))
cat > /tmp/engine.yaml <<END
enable-eplb: true
eplb-config: {num_redundant_experts: 32}
END
if [ "$LWS_WORKER_INDEX" != 0 ]; then FLAGS+=(--headless); fi
case $(hostname) in *-0) echo leader ;; esac
serve() {
    local model=$1; shift
    exec env VLLM_USE_V1=1 vllm serve $model "${FLAGS[@]}" --config /tmp/engine.yaml "$@"
}
cd /tmp && serve /models/m --additional-config \
    '{"eplb_config": {"mode": "static", "expert_placement_path": "'$TABLE'"}}' 2>&1 | tee `date +%s`.log
