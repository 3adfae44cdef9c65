import re

import pytest

from tests.e2e.images import ROOT

pytestmark = pytest.mark.e2e


def test_every_kernel_is_compiled_into_the_image(tenant):
    kernels = {
        f"{path.stem}.{name}"
        for path in (ROOT / "operator").rglob("*.py")
        for name in re.findall(r"^@(?:inner_)?kernel\ndef (\w+)", path.read_text(), re.MULTILINE)
    }
    listing = tenant.run_pod({"command": ["find", "/opt/trimtab/kernels", "-name", "*.nbc"]})
    assert set(re.findall(r"/([\w.]+)_[0-9a-f]{12}-\d+\.py", listing)) == kernels != set()


def test_any_user_loads_the_kernels_from_a_read_only_root(tenant):
    script = "trimtab hotness generate --layers 2 --experts 16 -o /tmp/t && trimtab place /tmp/t --devices 4 -o /tmp"
    container = {
        "command": ["sh", "-c", script],
        "env": [{"name": "NUMBA_DEBUG_CACHE", "value": "1"}],
        "securityContext": {"runAsUser": 4242, "readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    log = tenant.run_pod(container, volumes=[{"name": "tmp", "emptyDir": {}}])
    assert "[cache] data loaded" in log
    assert "[cache] data saved" not in log
