import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.controllers.placements import TABLE, XP, spec, traffic
from trimtab.api.config_map import content
from trimtab.cli.main import main

TRAFFIC = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "traffic"}} | content(traffic())


def placement(name="p", **changes):
    return {"apiVersion": "trimtab.dev/v1alpha1", "kind": XP, "metadata": {"name": name}, "spec": spec(**changes)}


@pytest.fixture
def run(trimtab, tmp_path):
    def run(*documents, flags=("--json",), encoding="utf-8"):
        text = "".join(
            each if isinstance(each, str) else yaml.safe_dump(each, explicit_start=True) for each in documents
        )
        (tmp_path / "in.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return trimtab("run", "-f", tmp_path / "in.yaml", "-o", tmp_path / "out", *flags)

    return run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_manifest_gives_the_same_result_however_it_was_saved(run, encoding):
    documents = ("# 专家放置\n", placement(), {"apiVersion": "v1", "kind": "Service"}, "---\n", TRAFFIC)
    assert json.loads(run(*documents, encoding=encoding).stdout) == json.loads(run(placement(), TRAFFIC).stdout)


def test_one_result_goes_into_the_folder_and_several_into_one_each(run, tmp_path):
    assert "ExpertPlacement p" in run(placement(), TRAFFIC, flags=()).stdout
    lines = run(placement("a"), placement("b"), TRAFFIC).stdout.splitlines()
    assert [json.loads(line)["resource"] for line in lines] == [f"{XP}/a", f"{XP}/b"]
    assert sorted(file.parent.name for file in tmp_path.rglob(TABLE)) == ["a-experts", "b-experts", "out"]


def test_a_claim_stands_for_a_folder(run):
    wanted = placement(hotness={"volume": {"claimName": "dumps", "path": "mindie-raw"}})
    assert run(wanted, flags=("--volume", "dumps=tests/data/dumps")).exit_code == 0
    assert "--volume dumps=DIR" in run(wanted).stderr


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([placement()], "ConfigMap traffic was not given"),
        ([TRAFFIC], "nothing to run"),
        ([placement(redundant=4), TRAFFIC], "spec.redundant is not a known field"),
        ([placement(topology={}), TRAFFIC], "spec.topology.devices is required"),
        ([placement() | {"kind": "ExpertPlacment"}], "not a kind"),
        ([placement() | {"apiVersion": "trimtab.dev/v1"}], "must be trimtab.dev/v1alpha1"),
        ([placement(), placement(), TRAFFIC], "given twice"),
        ([placement("a"), placement("b", redundantExperts=5), TRAFFIC], "ExpertPlacement b: "),
        (["kind: [\n"], "not valid YAML"),
        (["just words\n"], "no `kind`"),
        ([LAUGHS], "aliases"),
    ],
)
def test_a_bad_manifest_gets_one_message_and_writes_nothing(run, tmp_path, documents, words):
    done = run(*documents)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "trimtab", "--help"], capture_output=True, text=True
    )
    assert "place" in imports.stdout
    assert [name for name in ("numpy", "pydantic", "kubernetes") if name in imports.stderr] == []


def test_the_files_that_were_written_are_named(trimtab, tmp_path):
    done = trimtab(
        "run",
        "-f",
        Path(__file__).parents[2] / "examples/simulation/collectives.yaml",
        "-o",
        tmp_path / "out",
        "--json",
    )
    names = ", ".join(sorted(file.name for file in (tmp_path / "out").iterdir()))
    assert done.stderr == f"Wrote {names} to {tmp_path / 'out'}.\n"
    assert json.loads(done.stdout)["resource"] == "SimulationRun/layer"


def test_a_mistyped_command_gets_a_suggestion(trimtab):
    assert "'diagnose'" in trimtab("diagnoze").stderr


@pytest.mark.parametrize("command", main.list_commands(None))
def test_every_command_has_help(trimtab, command):
    assert f" {command} [OPTIONS]" in trimtab(command, "--help").stdout
