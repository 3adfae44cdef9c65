"""The manual as a reader follows it: each page's commands in order, beside a real control plane and operator."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.controllers.cluster import OperatorProcess
from trimtab.api.kinds import KINDS, parse_resource
from trimtab.devcluster.control_plane import local_control_plane

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .* -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)

pytestmark = pytest.mark.xdist_group("docs")


def blocks(page, *languages):
    return [
        (kind, text) for skipped, kind, text in BLOCK.findall(page.read_text()) if kind in languages and not skipped
    ]


@pytest.fixture(scope="module")
def demo_plane():
    """What `make demo KEEP=1` leaves running."""
    with local_control_plane() as plane:
        operator = OperatorProcess(plane.kubeconfig)
        yield plane
        operator.kill()


def shape(line):
    """A line without its figures, which may differ between processors."""
    return " ".join(re.sub(r"\b(r?[0-9a-f]{10,}|\d[\d.,]*)\b", "0", line).split())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "console")], ids=lambda page: page.name)
def test_the_commands_work_and_print_what_is_shown(page, demo_plane, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    path = os.pathsep.join([f"{sys.prefix}/bin", str(demo_plane.programs), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "KUBECONFIG": str(demo_plane.kubeconfig), "KUBECACHEDIR": str(tmp_path)}
    for language, text in blocks(page, "sh", "console"):
        lines = text.splitlines()
        commands = lines if language == "sh" else [line[2:] for line in lines if line.startswith("$ ")]
        shown = [] if language == "sh" else [line for line in lines if not line.startswith(("$ ", "..."))]
        bash = ["bash", "-euo", "pipefail", "-c", "\n".join(["exec 2>&1", *commands])]
        done = subprocess.run(bash, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)
        assert done.returncode == 0, f"{text}\n{done.stdout}"
        printed = set(map(shape, done.stdout.splitlines()))
        assert [line for line in shown if line and shape(line) not in printed] == [], done.stdout


def test_the_api_server_accepts_the_manifests_and_those_that_need_no_input_run(demo_plane, trimtab, tmp_path):
    documents = [yaml.safe_load(text) for page in PAGES for _, text in blocks(page, "yaml") if "apiVersion:" in text]
    assert {document["kind"] for document in documents} == set(KINDS)
    for document in documents:
        (file := tmp_path / "manifest.yaml").write_text(yaml.safe_dump(document))
        demo_plane.kubectl("--namespace=kube-public", "create", "--dry-run=server", "-f", str(file))
        resource = parse_resource(document, file)
        follows_traffic = "collectors" in document["spec"].get("hotness", {})
        if not (resource.config_map_names() or resource.claim_names() or follows_traffic):
            assert (done := trimtab("run", "-f", file)).exit_code == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    broken, linked = [], set()
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            linked.add(target := (page.parent / file).resolve() if file else page)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
    assert set(PAGES) - linked <= {ROOT / "README.md"}
