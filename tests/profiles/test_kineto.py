import json

import pytest

from trimtab.profiles.capture import CallKind
from trimtab.profiles.readers.kineto import read_captures


@pytest.mark.parametrize(
    ("asked", "kind"), [("nccl:send 0->1", CallKind.POINT_TO_POINT), ("nccl:all_to_all", CallKind.COLLECTIVE)]
)
def test_the_hosts_call_tells_what_a_send_recv_kernel_does(tmp_path, asked, kind):
    events = [
        {"ph": "X", "cat": "kernel", "name": "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t", "ts": 20, "dur": 50},
        {"ph": "X", "cat": "user_annotation", "name": asked, "ts": 0, "dur": 10},
    ]
    path = tmp_path / "rank0.json"
    path.write_text(json.dumps({"traceEvents": events}))
    assert [call.kind for call in read_captures(path)[0].calls] == [kind]
