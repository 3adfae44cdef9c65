import json
import subprocess

import pytest

from tests.workload.builders import DENSE, SPARSE, training
from trimtab.api.training import Training
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import PRESETS
from trimtab.workload.framework_settings import framework_settings
from trimtab.workload.iteration import build_iteration
from trimtab.workload.launch.script import read_script
from trimtab.workload.launch.shell import ShellScript
from trimtab.workload.resolve import resolve
from trimtab.workload.stages import chunk_layers

SMALL = "--num-layers 8 --hidden-size 1024 --num-attention-heads 16 --vocab-size 4096 --seq-length 512 --bf16"
SMALL += " --global-batch-size 32"


@pytest.fixture
def launch(tmp_path):
    def launch(text, devices=16, hardware="h100", **beside):
        (path := tmp_path / "pretrain.sh").write_text(text)
        script = {"configMap": {"name": "pretrain"}} | beside.pop("script", {})
        return resolve(Training.parse({"script": script, **beside}, "test"), devices, lambda _: path, PRESETS[hardware])

    return launch


def by_hand(fields, devices, hardware="h100"):
    return build_iteration(resolve(Training.parse(fields, "test"), devices, hardware=PRESETS[hardware]))


@pytest.mark.parametrize(
    "text",
    [
        'A=2; B="${A}0"; C=${UNSET:-$B}; : ${D:=7}\nshow $A "$B" ${C} $D ${A:+set} $(($A * B + 1)) $(expr $A \\* 3)',
        'X=(\n a # note\n "b c"\n # d\n e \\\n)\nX+=(f "${X[0]}")\nshow "${X[@]}" ${X[@]} ${#X[@]} $X',
        'X="\n --a 1 \\\n --b 2\n"\nX+=" --c"\nexport X="$X --d" Y=y\nshow $X \\\n $Y \'$Y\' a#b 2>&1 | cat',
        'M=b\nif [ "$M" = a ]; then V=1; elif [[ $M == b && -z $N ]]; then V=2\nelse V=3; fi; show $V',
        "S=7B\ncase $S in\n 1B|3B) H=1;;\n 7*) H=2\n ;;\n *) H=3;;\nesac\nshow $H",
        "N=4; [ $N -gt 2 ] && V=big || V=small; (( N < 2 )) && V=tiny; show $V",
        'never() { V=no; }\nfunction go {\n show "$1" $V\n}\nV=yes; go it',
        'let A=2*3 "B = A + 1"; ((C = B * 2)); ((C += A)); ((A++)); false && ((A = 0)); D=1; unset D; show $A $B $C $D',
        "cat > /dev/null <<EOF\nshow it's not\nEOF\nshow after",
    ],
)
def test_a_script_expands_as_in_bash(text):
    printed = subprocess.check_output(["bash", "-c", 'show() { printf "%s\\n" "$@"; }\n' + text], text=True, env={})
    assert [
        word for words in ShellScript(text, "test").run().commands if words[0] == "show" for word in words[1:]
    ] == printed.splitlines()


def test_spaces_at_the_ends_of_lines_hide_nothing():
    script = ShellScript("cat <<END \nnote \nEND \nshow a \\ \n b \n", "test").run()
    assert script.commands[-1] == ["show", "a", "b"]


def test_a_function_that_passes_flags_on_is_no_second_launch(tmp_path):
    (path := tmp_path / "pretrain.sh").write_text(f'go() {{ torchrun pretrain.py "$@"; }}\ngo {SMALL}')
    assert read_script(path).warnings == ()


def test_a_megatron_script_is_the_spec_written_by_hand(launch):
    job = launch(
        """
        GPUS=8 NODES=${SLURM_NNODES:-"32"}
        MODEL=(--num-layers 61 --hidden-size 7168 --ffn-hidden-size 18432 --num-attention-heads 128 --swiglu
            --multi-latent-attention --q-lora-rank 1536 --kv-lora-rank 512 --qk-pos-emb-head-dim 64 --v-head-dim 128
            --vocab-size 129280 --untie-embeddings-and-output-weights --mtp-num-layers 1 --normalization RMSNorm)
        MOE=(--num-experts 256 --moe-layer-freq "([0]*3+[1]*58)" --moe-ffn-hidden-size 2048 --moe-router-topk 8
            --moe-shared-expert-intermediate-size 2048 --moe-router-group-topk 4 --moe-router-force-load-balancing
            --moe-token-dispatcher-type flex --moe-enable-deepep --moe-grouped-gemm --moe-permute-fusion)
        srun bash -c "torchrun --nproc_per_node $GPUS --nnodes $NODES pretrain_gpt.py ${MODEL[*]} ${MOE[*]} \\
            --tensor-model-parallel-size 2 --pipeline-model-parallel-size=4 --expert-model-parallel-size 32 \\
            --expert-tensor-parallel-size 1 --pipeline-model-parallel-layout 'Et*7|(t*8|)*6t*6mL' --sequence-parallel \\
            --recompute-granularity selective --recompute-modules mla_up_proj mlp --use-distributed-optimizer \\
            --overlap-grad-reduce --overlap-moe-expert-parallel-comm --bf16 --fp8-format e4m3 \\
            --seq-length 4096 --micro-batch-size 1 --global-batch-size 1024 --save $(date +%F)"
        """,
        devices=256,
    )
    layout = {"tp": 2, "pp": 4, "virtualStages": 2, "ep": 32, "etp": 1, "unevenStages": True, "dispatcher": "DeepEP"}
    spec = {
        "model": {"preset": "deepseek-v3", "draftLayers": 1, "nodesPerToken": 4},
        "batch": {"global": 1024},
        "parallelism": layout,
        "recompute": "Selective",
        "recomputeModules": ["mla_up_proj", "mlp"],
        "precision": "FP8",
        "fp32Gradients": True,
        "overlap": ["DP", "EP"],
    }
    assert (build_iteration(job), job.warnings) == (by_hand(spec, 256), ())


def test_a_mindspeed_script_is_the_spec_written_by_hand(launch):
    job = launch(
        """
        TP=2  # 张量并行
        GPT_ARGS="
            --num-layers 16 --noop-layers 14,15 --hidden-size 1024 --num-attention-heads 16 --ffn-hidden-size 2048 \\
            --swiglu --untie-embeddings-and-output-weights --padded-vocab-size 4096 --seq-length 512 --fp16 \\
            --num-experts 8 --moe-intermediate-size 256 --n-shared-experts 2 --first-k-dense-replace 1 \\
            --tensor-model-parallel-size ${TP} --pipeline-model-parallel-size 2 --expert-model-parallel-size 2 \\
            --moe-tp-extend-ep --moe-token-dispatcher-type alltoall_seq --schedules-method dualpipev --use-mc2 \\
            --context-parallel-size 2 --context-parallel-algo ulysses_cp_algo --sequence-parallel --swap-optimizer \\
            --recompute-granularity full --recompute-method block --recompute-num-layers 3 --global-batch-size 32 \\
        "
        python -m torch.distributed.launch pretrain_gpt.py $GPT_ARGS --use-fused-swiglu | tee logs/train.log
        """,
        hardware="a3",
    )
    model = SPARSE | {"layers": 14, "expertFFN": 256, "sharedExpertFFN": 512, "denseLayers": 1}
    layout = {"tp": 2, "pp": 2, "cp": 2, "ep": 4, "etp": 1, "contextExchange": "Ulysses", "zeroStage": 0}
    more = {"recompute": "Full", "recomputeLayers": 3, "routing": "Dropless", "overlap": ["TP"], "swap": ["Optimizer"]}
    spec = training(model, schedule="DualPipeV", stageLayers=[4, 4, 4, 2], **layout, **more)
    assert (build_iteration(job), job.warnings) == (by_hand(spec, 16, "a3"), ())


def test_fields_beside_a_script_override_it(launch):
    text = f"python pretrain_gpt.py {SMALL} --tensor-model-parallel-size 4 --pipeline-model-parallel-size 2"
    job = launch(text, parallelism={"tp": 1}, model={"layers": 4})
    assert (job.layout.tp, job.layout.pp, job.model.layers, job.model.hidden) == (1, 2, 4, 1024)
    assert launch(text, model={"preset": "llama3-8b"}).model.hidden == 4096


def test_a_model_beside_a_script_keeps_the_scripts_choices_and_gets_a_layer_split_of_its_own(launch):
    flags = "--num-experts 8 --moe-router-group-topk 2 --pipeline-model-parallel-size 2 --num-layer-list 3,5"
    job = launch(f"python a.py {SMALL} {flags}", model={"preset": "mixtral-8x7b"})
    assert (job.model.nodes_per_token, list(chunk_layers(job))) == (2, [16, 16])


def test_quotes_that_are_left_for_eval_are_no_part_of_a_value(launch):
    job = launch(f"""RUN="python a.py {SMALL} --num-experts 8 --moe-layer-freq '([0]*3+[1]*5)'"; eval $RUN""")
    assert job.model.dense_layers == 3


def test_mindspeed_recomputes_the_activation_of_experts_by_a_flag_of_its_own(launch):
    job = launch(f"python a.py {SMALL} --num-experts 8 --recompute-activation-function", hardware="a3")
    assert (job.training.recompute_modules, job.warnings) == (["moe_act"], ())


def test_defaults_that_a_cluster_filled_in_override_nothing(launch):
    text = f"python pretrain_gpt.py {SMALL} --tensor-model-parallel-size 4"
    stored = Training.parse({"script": {"configMap": {"name": "it"}}, "parallelism": {"pp": 2}}, "test").dump()
    assert launch(text, **stored).layout[1:3] == (4, 2)
    assert launch(text, **stored | {"script": {"args": ["--tensor-model-parallel-size=1"]}}).layout.tp == 1


@pytest.mark.parametrize(
    ("before", "flags", "named"),
    [
        (
            "",
            "--optimizer muon --lr 1e-4 --moe-shared-expert-overlap",
            "memory: --optimizer, --moe-shared-expert-overlap.",
        ),
        ("source ./common.sh", "", "reads ./common.sh"),
        ("if [ -d /data ]; then MORE=--swiglu; fi", "$MORE", "the test on line 1"),
        ("", "$(cat more-flags)", "the words after --global-batch-size"),
        ("", "--swiglu $(cat more-flags) --save $(pwd)", "the words after --swiglu;"),
        ("", "\\\n # --swiglu \\\n --micro-batch-size 2", "line 4 begins with --micro-batch-size"),
        ("", "--recompute-activation-function", "memory: --recompute-activation-function."),
        ("", "--nnodes 4 --nproc_per_node 8", "launches 32 devices"),
    ],
)
def test_what_is_not_modelled_is_named(launch, before, flags, named):
    [warning] = launch(f"{before}\ntorchrun pretrain_gpt.py {SMALL} {flags}").warnings
    assert named in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("echo hello", "runs no command with flags"),
        (f"python a.py {SMALL} --micro-batch-size $1 --fp16", "--micro-batch-size has no value"),
        (f"python a.py {SMALL} --micro-batch-size `cat size`", "without running the script"),
        (f"python a.py {SMALL} --micro-batch-size two", "must be a whole number"),
        (f'A=1\nB="{SMALL}', "line 2: a quote"),
        (f"B=({SMALL}", "ends inside an array"),
        ("python a.py --seq-length 512", "lacks --num-layers"),
        ("A=1234567890\n" + "A=$A$A\n" * 40, "grows past"),
        ("A=(1 2)\n" + 'A+=("${A[@]}")\n' * 40, "grows past"),
        ("A=1234567890\n" + "A=$A$A\n" * 14 + "echo $A\n" * 200, "expand to over"),
        ("again() { again; }; again", "nested too deeply"),
        (f"python a.py {SMALL} --num-experts 8 --moe-layer-freq [1]*99999999999", "must be a number, or a list"),
    ],
)
def test_a_script_that_cannot_be_read_is_refused_by_cause(launch, text, message):
    with pytest.raises(InputError, match=message):
        launch(text)


def test_nothing_in_a_script_is_run(launch, tmp_path):
    launch(f"touch {tmp_path}/a; X=$(touch {tmp_path}/b)\npython a.py {SMALL} > {tmp_path}/c")
    assert [path.name for path in tmp_path.iterdir()] == ["pretrain.sh"]


@pytest.mark.parametrize("hardware", ["h100", "a2"])
@pytest.mark.parametrize(
    "fields",
    [
        {"tp": 2, "pp": 2, "virtualStages": 2, "recompute": "Full", "recomputeLayers": 2},
        {"pp": 4, "stageLayers": [1, 3, 3, 1], "cp": 2, "contextExchange": "Ulysses"},
        {"pp": 2, "virtualStages": 3, "unevenStages": True, "recompute": "Selective", "recomputeModules": ["mlp"]},
        {"model": DENSE | {"experts": 8}, "ep": 8, "tp": 2, "etp": 1, "dispatcher": "HybridEP", "routing": "Dropless"},
        {"model": DENSE | {"experts": 8}, "ep": 4, "tp": 2, "routing": "Dropless", "overlap": ["DP", "TP", "EP"]},
    ],
)
def test_the_flags_of_a_layout_read_back_as_that_layout(launch, hardware, fields):
    job = resolve(Training.parse(training(fp32Gradients=True, **fields), "test"), 16, hardware=PRESETS[hardware])
    flags = " ".join(framework_settings(job, chunk_layers(job)))
    again = launch(f"python a.py {SMALL} --num-experts {job.model.experts} {flags}", hardware=hardware)
    assert build_iteration(again) == build_iteration(job)


def test_the_command_takes_a_script_or_a_bare_config(trimtab, tmp_path):
    (tmp_path / "run.sh").write_text(f"torchrun --nproc_per_node 8 --nnodes 2 a.py {SMALL}")
    config = {"num_hidden_layers": 4, "hidden_size": 512, "num_attention_heads": 8, "linear_conv_kernel_dim": 4}
    (tmp_path / "config.json").write_text(json.dumps(config))
    summary = json.loads(trimtab("simulate", "--script", tmp_path / "run.sh", "--hardware", "a2", "--json").stdout)
    assert (summary["devices"], summary["measuredError"]["kind"]) == (16, "dense models with MindSpeed on a2")
    best = trimtab("simulate", "--model-config", tmp_path / "config.json", "--gpus", "2", "--best")
    assert "--tensor-model-parallel-size" in best.stdout
    assert "linear_conv_kernel_dim" in best.stderr
    assert "--nvlink is not for" in trimtab("simulate", "--script", tmp_path / "run.sh", "-nv", "100").stderr
