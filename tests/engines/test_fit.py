"""A table against the manifests of serving instances. A false mismatch is as much a fault as a missed one."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.api.placement.summary import TableLayout
from trimtab.api.training import ModelShape
from trimtab.engines.fit import Fact, Fit, InstanceSpec, check_fit, check_launch, launch_facts
from trimtab.workload.resolve import resolve_model

TABLE = "/etc/experts/expert_map.json"
SGLANG = f"python3 -m sglang.launch_server --init-expert-location {TABLE} --ep-num-redundant-experts 32"
OLD_CONFIG = json.dumps({"eplb_config": {"expert_map_path": TABLE, "num_redundant_experts": 32}})
OLD_ASCEND = f"vllm serve /m --enable-expert-parallel --additional-config '{OLD_CONFIG}'"
NEW_CONFIG = json.dumps({"eplb_config": {"mode": "static", "expert_placement_path": TABLE}})
NEW_ASCEND = (
    f"vllm serve /m -ep -tp 16 --enable-eplb --eplb-config.num_redundant_experts 32 --additional-config '{NEW_CONFIG}'"
)
VLLM = "vllm serve /m -ep -dp 16 --enable-eplb"
NPZ = "--eplb-config.initial_placement /etc/experts/expert_map.npz"


def layout(engine="SGLang", devices=16, redundant=32, **more):
    shape = {"layers": 58, "experts": 256, "slots_per_device": (256 + redundant) // devices} | more
    return TableLayout(engine=engine, devices=devices, redundant_experts=redundant, **shape)


def instance(script=None, pods=1, files=None, facts=None, **container):
    """One kind of pod, with the table at /etc/experts and `files` at /etc/conf."""
    mounts = [{"name": "experts", "mountPath": "/etc/experts"}, {"name": "conf", "mountPath": "/etc/conf"}]
    volumes = [
        {"name": "experts", "configMap": {"name": "chat-experts-r0123456789"}},
        {"name": "conf", "configMap": {"name": "conf"}},
        {"name": "scratch", "emptyDir": {}},
    ]
    container = {"name": "engine", "image": "engine", "volumeMounts": mounts} | container
    if script:
        container["command"] = ["bash", "-ec", script]
    template = {"metadata": {"labels": {"tp": "8"}}, "spec": {"containers": [container], "volumes": volumes}}
    config_maps = {"conf": {name: text.encode() for name, text in (files or {}).items()}}
    return InstanceSpec([(template, pods)], {"trimtab.dev/engine-facts": facts} if facts else {}, config_maps)


def gpus(count, name="nvidia.com/gpu"):
    return {"limits": {name: count}}


def devices(engine, *args, **kwargs):
    facts = launch_facts(layout(engine), instance(*args, **kwargs))
    return next((fact.value for fact in facts if fact.name == "devices"), None)


def only_mismatch(table, spec, *reported):
    (message,) = check_launch(table, spec, reported).mismatches
    return message


def test_a_table_without_a_sick_card_names_the_flag_that_still_counts_it():
    table = layout("VLLMAscend", excluded_devices=[5])
    message = only_mismatch(table, instance(f"{OLD_ASCEND} --tensor-parallel-size=16"))
    assert "15 devices" in message
    assert "--tensor-parallel-size=16" in message


def test_traffic_of_another_model_does_not_reach_the_pods():
    spec = instance(f"{SGLANG} --ep 16 --model-path /models/DeepSeek-V3/")
    fit = check_launch(layout(layers=94, experts=128), spec)
    assert ["deepseek-v3 gives 58" in fit.mismatches[0], "gives 256" in fit.mismatches[1]] == [True, True]
    assert check_launch(layout(), spec) == Fit()


def test_devices_and_redundancy_are_each_named():
    spec = instance(f"{SGLANG} --tp-size=8 --ep-size=8 --ep-num-redundant-experts=16")
    size, redundancy = check_launch(layout(devices=32), spec).mismatches
    assert "--ep-size=8" in size
    assert "--ep-num-redundant-experts=16" in redundancy
    assert "32 redundant" in redundancy


@pytest.mark.parametrize(
    ("version", "script", "image", "message"),
    [
        (None, f"{OLD_ASCEND} -tp 16", "quay.io/ascend/vllm-ascend:v0.35.0rc1-a3", 'engineVersion to "0.35.0rc1"'),
        ("0.35.0", NEW_ASCEND, "vllm-ascend:v0.23.0", 'engineVersion to "0.23.0"'),
        (None, NEW_ASCEND, "engine", "set spec.engineVersion"),
        (None, f"{OLD_ASCEND} -tp 16", "vllm-ascend:v0.26.0rc1", "wrong text"),
        ("0.35.0", NEW_ASCEND.replace(NEW_CONFIG, OLD_CONFIG), "engine", "ignore --additional-config.eplb_config"),
        ("0.35.0", NEW_ASCEND.replace("static", "dynamic"), "engine", "writes to the table's path"),
        ("0.35.0", f"{NEW_ASCEND} --no-enable-eplb", "engine", "without --enable-eplb"),
        ("0.35.0", NEW_ASCEND.replace("-ep ", ""), "engine", "without --enable-expert-parallel"),
        ("0.35.0", NEW_ASCEND.replace("experts 32", "experts 16"), "engine", "num_redundant_experts=16"),
        ("0.35.0", NEW_ASCEND.replace("/m ", "/DeepSeek-R1 -sc.method mtp "), "engine", "spec.draftLayers"),
    ],
)
def test_vllm_ascend_needs_the_table_and_flags_of_its_version(version, script, image, message):
    assert message in only_mismatch(layout("VLLMAscend", engine_version=version), instance(script, image=image))


@pytest.mark.parametrize(
    ("version", "script", "image"),
    [
        (None, f"{OLD_ASCEND} -tp 16", "vllm-ascend:v0.23.0"),
        ("0.23.0", f"{OLD_ASCEND} -tp 16", "vllm-ascend:v0.18.0"),
        ("0.26.0rc1", f"{OLD_ASCEND} -tp 16", "vllm-ascend:v0.26.0rc1"),
        (None, f"{OLD_ASCEND} -tp 16", "acme/vllm-ascend:2.1.0"),
        (None, f"{OLD_ASCEND} -tp 16", "acme/serving:v0.35.0"),
        ("0.35.0", NEW_ASCEND, "vllm-ascend:v0.35.0rc1@sha256:ab"),
    ],
)
def test_a_version_that_reads_the_table_or_a_tag_that_is_no_version_goes_ahead(version, script, image):
    assert not check_launch(layout("VLLMAscend", engine_version=version), instance(script, image=image)).mismatches


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--tp 8", 8),
        ("-tp=8", 8),
        ("--tensor_parallel_size 8", 8),
        ("--tensor-parallel 8", 8),
        ("-tp 2 -tp 8", 8),
        ("-tp 4 --data-parallel-size 8 --data-parallel-size-local 2 -pp 2", 32),
        ("-tp 4 -pcp 2", 8),
        ("", 1),
        ("--config /etc/conf/vllm.yaml", 24),
        ("-dp 2 --config /etc/conf/vllm.yaml", 8),
        ("--config /in/the/image.yaml", None),
        ("-tp 8 $EXTRA", None),
        ("-tp 8 --enforce-eager $EXTRA", None),
        ("-tp 8 --host $POD_IP", 8),
        ("-tp 8 -dp $(nproc)", None),
        ("-tp 6 -dp $(nproc)", 6),
    ],
)
def test_vllm_s_group_is_the_product_of_its_sizes(flags, expected):
    files = {"vllm.yaml": "tensor-parallel-size: 4\ndata_parallel_size: 6\n"}
    assert devices("VLLM", f"vllm serve $MODEL -ep {flags}", files=files) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--tp 16 --ep 8", 8),
        ("--tp 16 --expert-parallel-size=8 --dp 16 --enable-dp-attention", 8),
        ("--tp 32 --ep-size 8 --moe-a2a-backend deepep", 32),
        ("--tp 16", 1),
        ("--tp 16 --ep 8 --moe-a2a-backend $BACKEND", None),
    ],
)
def test_an_all_to_all_backend_makes_sglang_s_group_the_tensor_parallel_one(flags, expected):
    assert devices("SGLang", f"{SGLANG} {flags}") == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("RUN \\\n  --ep \\\n  8 # --ep 4", 8),
        ("# RUN --ep 4\necho RUN --ep 2; exec RUN --ep 8 2>&1 | tee log", 8),
        ('N=4; export N=8\nRUN --ep "${N}" >log &\nwait', 8),
        ("cd /x && export N=8 &&\n  A=1 nohup RUN --ep=$N", 8),
        ("N=8 M=$N; N=2 RUN --ep $M", 8),
        ("RUN --ep ${UNSET:-8}", 8),
        ("RUN --ep ${FROM_ENV:-8}", 4),
        ("RUN --ep $(FROM_ENV)", 4),
        ("RUN --ep $((FROM_ENV * $LWS_GROUP_SIZE))", 12),
        ("RUN --ep $FROM_LABEL", 8),
        ("RUN --ep $FROM_CONFIG_MAP", 2),
        ("A='--tp 8  --ep 8'; RUN $A", 8),
        ('A=(--tp 8 # it\'s 8\n); A+=(--ep 8); RUN "${A[@]}"', 8),
        ('go() { RUN --ep "$1" --tp $N; }\nN=8\ngo $N', 8),
        ("function go {\n RUN --ep $N\n}\nN=8; go", 8),
        ("cat <<EOF\nRUN --ep 4\nit's\nEOF\nRUN --ep 8", 8),
        ("sh /etc/conf/run.sh x --ep 8", 8),
        ("cd /etc/conf; ./run.sh x --ep 8", 8),
        (". /etc/conf/env.sh; RUN --ep $N", 8),
        ("if [ $A = 0 ]; then RUN --ep 8 --port 1; else RUN --ep 8; fi", 8),
        ("numactl -N 0 RUN --ep 8", 8),
        ("N=8; source /usr/local/Ascend/set_env.sh; RUN --ep $N", 8),
        (': "${N:=8}"; RUN --ep ${N:-4}', 8),
        ("set -a; N=8; timeout 60 sh -c 'RUN --ep ${N:-4}'", 8),
        ("(cd /x && RUN --ep 8)", 8),
        ("RUN --help; RUN --ep 8", 8),
        ("N=4; let N=N*2; RUN --ep $N", None),
        ("N=4; ((N *= 2)); RUN --ep $N", None),
        ("N=8; (N=4); RUN --ep $N", None),
        ("N=8; f() { local N=4; }; f; RUN --ep $N", None),
        ("N=4; . /vault/env; RUN --ep $N", None),
        ('eval "$(settings)"; RUN --ep ${N:-4}', None),
        ("cat flags | xargs RUN", None),
        ("prepare --ep 4; /opt/run", None),
        ("if [ $ROLE = p ]; then RUN --ep 4; else RUN --ep 8; fi", None),
        ("N=4; if x; then N=8; fi; RUN --ep $N", None),
        ("N=4; [ -f x ] && N=8; RUN --ep $N", None),
        ("N=4; case $X in a) N=8;; *) :;; esac; RUN --ep $N", None),
        ("N=4; read N <file; RUN --ep $N", None),
        ("for N in 4 8; do RUN --ep $N; done", None),
        ("source /opt/env.sh; RUN --ep ${N:-8}", None),
        ("RUN --ep ${WORLD_SIZE:-8}", None),
        ("RUN --ep $FROM_SECRET", None),
        ("RUN --ep `nproc`", None),
        ("RUN --ep '$FROM_ENV'", None),
        ("sh /etc/conf/loop.sh", None),
        ("f() { echo " + "a" * 60_000 + "; }; " + "f; " * 900 + "RUN --ep 8", None),
        ("A=x; " + "A=$A$A; " * 80 + "RUN --ep $A", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_script_is_followed_as_far_as_it_is_sure(script, expected):
    files = {
        "n": "2",
        "env.sh": "N=8\r\n",
        "run.sh": f'#!/bin/sh\nshift\n{SGLANG} "$@"',
        "loop.sh": "sh /etc/conf/loop.sh",
    }
    env = [
        {"name": "FROM_ENV", "value": "4"},
        {"name": "FROM_LABEL", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['tp']"}}},
        {"name": "FROM_CONFIG_MAP", "valueFrom": {"configMapKeyRef": {"name": "conf", "key": "n"}}},
        {"name": "FROM_SECRET", "valueFrom": {"secretKeyRef": {"name": "s", "key": "n"}}},
    ]
    assert devices("SGLang", script.replace("RUN", SGLANG), pods=3, files=files, env=env) == expected


def test_arguments_without_a_shell_take_variables_as_the_kubelet_does():
    container = {"command": SGLANG.split(), "args": ["--ep-size=$(X_n)"], "files": {"n": "8"}}
    assert devices("SGLang", **container, envFrom=[{"prefix": "X_", "configMapRef": {"name": "conf"}}]) == 8
    assert devices("SGLang", **container) is None


def test_flags_that_a_branch_adds_leave_the_others_known():
    script = f'A="--ep 16"; if [ -f {TABLE} ]; then A="$A --init-expert-location {TABLE}"; fi; sglang serve m $A'
    assert devices("SGLang", script) == 16
    assert not check_launch(layout(), instance(script)).mismatches


def test_flags_to_a_wrapper_are_read_but_none_is_missed():
    spec = instance(command=["/opt/start"], args=["--ep-size", 8])
    assert "--ep-size=8" in only_mismatch(layout(), spec)
    assert devices("VLLM", image="vllm/vllm-openai:v0.36.0", args=["--model", "m", "-tp", "8"]) == 8


@pytest.mark.parametrize(("pods", "fits"), [(1, False), (2, True), (3, False), (4, True)])
def test_where_flags_say_nothing_the_table_must_divide_the_requested_devices(pods, fits):
    fit = check_launch(layout(), instance("/opt/start", pods, resources=gpus(8)))
    assert (not fit.mismatches) == fits
    assert any("devices=" in note for note in fit.unknown) == (pods == 4)


def test_flags_and_reports_outrank_device_requests():
    assert not check_launch(layout(), instance(f"{SGLANG} --ep 16", resources=gpus(8))).mismatches
    assert not check_launch(layout(), instance("start", resources=gpus(8)), [Fact("devices", 16, "ranks")]).mismatches


@pytest.mark.parametrize(
    ("table", "spec", "message"),
    [
        (layout("MindIE"), instance(f"{SGLANG} --ep 16"), "set spec.engine to SGLang"),
        (layout("VLLM"), instance(f"{VLLM} {NPZ}", resources=gpus(16, "huawei.com/Ascend910")), "to VLLMAscend"),
        (layout(), instance(f"{SGLANG} --ep 16".replace("expert_map", "map")), f"set it to {TABLE}"),
        (layout(), instance(f"{SGLANG} --ep 16".replace("experts/", "conf/")), "not on the placement's volume"),
        (layout(), instance(f"{SGLANG} --ep 16".replace("/etc/", "/opt/")), "not on the placement's volume"),
        (layout(), instance("sglang serve m --ep 16 --ep-num-redundant-experts 32"), "set --init-expert-location"),
        (layout("VLLM"), instance(f"{VLLM} {NPZ}".replace("npz", "json")), "key is expert_map.npz"),
        (layout("VLLM"), instance(f"{VLLM} {NPZ}", image="vllm/vllm-openai:v0.30.0"), "has no initial_placement"),
        (layout("VLLM"), instance(f"TRIMTAB_TABLE=/etc/experts/expert_map.npz {VLLM}"), "experts (not set) gives 0"),
    ],
)
def test_an_engine_that_would_not_serve_by_the_table_is_a_mismatch(table, spec, message):
    assert message in only_mismatch(table, spec)


@pytest.mark.parametrize(
    ("table", "spec"),
    [
        (layout("VLLM"), instance(f"{VLLM} {NPZ}")),
        (layout("VLLM", redundant=0), instance(f"export TRIMTAB_TABLE=/etc/experts/expert_map.npz; {VLLM}")),
        (layout(), instance(f"cp {TABLE} /t.json; " + f"{SGLANG} --ep 16".replace(TABLE, "/t.json"))),
        (layout(), instance(f"{SGLANG} --ep 16 --model-path /m/DeepSeek-R1-Distill-Qwen-32B")),
        (layout(layers=5), instance(f"{SGLANG} --ep 16 --model-path /m/DeepSeek-V3-5layer")),
        (layout(), instance(f"{SGLANG} --ep 16", volumeMounts=[{"name": "scratch", "mountPath": "/etc/experts"}])),
        (layout(), instance(command="not a list")),
    ],
)
def test_what_works_or_may_work_is_no_mismatch(table, spec):
    assert not check_launch(table, spec).mismatches


def mindie(script="sh /opt/boot.sh", path="/etc/experts/..data/expert_map.json", level=1, **more):
    model = {"moe_ep": 16, "models": {"deepseekv2": {"eplb": {"level": level, "expert_map_file": path}}}} | more
    config = {"BackendConfig": {"ModelDeployConfig": {"ModelConfig": [model]}}}
    return instance(script, files={"config.json": json.dumps(config)})


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (mindie(moe_ep=32), "/etc/conf/config.json: moe_ep=32"),
        (mindie(level=0), "eplb.level=0"),
        (mindie(path=TABLE), "set it to /etc/experts/..data/expert_map.json"),
        (mindie(modelWeightPath="/DeepSeek-R1-w8a8", plugin_params='{"plugin_type":"mtp"}'), "spec.draftLayers"),
    ],
)
def test_mindie_is_read_from_its_config(spec, message):
    assert message in only_mismatch(layout("MindIE"), spec)


def test_a_setting_that_a_script_may_rewrite_is_unknown():
    spec = mindie("jq '.moe_ep = 16 | .eplb.level = 1' /etc/conf/config.json >conf; boot", level=0, moe_ep=1)
    assert not check_launch(layout("MindIE"), spec).mismatches


def test_tensorrt_llm_is_read_from_a_config_that_the_script_writes():
    script = "N=8\ncat >/c.yaml <<EOF\nmoe_expert_parallel_size: $N\nmoe_config:\n  load_balancer: {}\nEOF\n"
    spec = instance(script.format("/etc/experts/expert_map.yaml") + "trtllm-serve m --extra_llm_api_options /c.yaml")
    assert "/c.yaml: moe_expert_parallel_size=8" in only_mismatch(layout("TensorRTLLM"), spec)
    assert "load_balancer" in only_mismatch(layout("TensorRTLLM"), instance("trtllm-serve m --ep_size 16"))


def test_what_cannot_be_told_is_listed_until_the_owner_states_it():
    table = layout("VLLMAscend")
    unknown = check_launch(table, instance("/opt/start")).unknown
    assert sum("trimtab.dev/engine-facts" in note for note in unknown) == 4
    facts = (
        "engine=vllm-ascend, version=0.23.0, devices=16, redundantExperts=32, layers=58, experts=256, loadsTable=true"
    )
    assert check_launch(table, instance("/opt/start", facts=facts)) == Fit()


def test_the_owner_s_word_outranks_the_manifest_but_not_the_pods():
    spec = instance(f"{SGLANG} --ep 8", facts='{"devices": 16}')
    assert not check_launch(layout(), spec).mismatches
    assert "the collectors" in only_mismatch(layout(), spec, Fact("devices", 8, "the collectors"))
    assert "'device=16'" in only_mismatch(layout(), instance("start", facts="device=16"))


@pytest.mark.parametrize(
    ("table", "fact", "fits"),
    [
        (layout("MindIE"), ("layers", 59), False),
        (layout("MindIE", draft_layers=1), ("layers", 59), True),
        (layout("MindIE", layers=59), ("layers", 58), True),
        (layout("MindIE"), ("layers", 48), False),
        (layout(), ("layers", 59), True),
        (layout(), ("layers", 57), False),
        (layout("MindIE"), ("slotsPerDevice", 16), True),
        (layout(), ("slotsPerDevice", 16), False),
        (layout("VLLMAscend"), ("version", "unknown"), True),
    ],
)
def test_reported_facts_are_held_to_each_engine_s_rules(table, fact, fits):
    assert (not check_fit(table, [Fact(*fact, "a pod")]).mismatches) == fits


@pytest.mark.parametrize("preset", ["deepseek-v3", "qwen3-235b-a22b", "qwen3-30b-a3b", "mixtral-8x7b"])
def test_a_model_s_name_gives_the_shape_of_its_preset(preset):
    model = resolve_model(ModelShape(preset=preset))
    facts = {fact.name: fact.value for fact in launch_facts(layout(), instance(f"sglang serve {preset}"))}
    assert (facts["layers"], facts["experts"]) == (model.layers - model.dense_layers, model.experts)


PIECES = [
    *"'\"`\\(){};&|<>\n #=$",
    "$(",
    "${",
    "$((",
    "<<E",
    "if ",
    "fi",
    "case ",
    ";;",
    "function ",
    "for ",
    "A",
    "$1",
]
PIECES += [
    "$@",
    "sh -c ",
    "eval ",
    "vllm serve ",
    "trtllm-serve ",
    "--config ",
    "-tp ",
    "--eplb-config.a ",
    "2",
    SGLANG,
]


@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["SGLang", "VLLM", "TensorRTLLM", "MindIE"]))
def test_any_script_gets_an_answer_in_plain_text(pieces, engine):
    fit = check_launch(layout(engine), instance("".join(pieces)))
    assert fit.unknown or fit.mismatches
    assert "\0" not in "".join(fit.mismatches + fit.unknown)
