"""One server on loopback answers for every pod, as a leader or as a worker."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.controllers.placements import spec
from tests.hotness.builders import Plugin, answer, traffic
from trimtab.api.placement.spec import PlacementSpec
from trimtab.controllers.placement import collectors
from trimtab.hotness.collector.sidecar import Collector


@pytest.mark.parametrize(("room_for", "read"), [(3.5, 3), (2.5, 2)])
def test_pods_with_little_to_say_leave_their_room_to_the_leaders(tmp_path, monkeypatch, room_for, read):
    Plugin(tmp_path / "leader").serve(traffic(60))
    leader, worker = answer(Collector(tmp_path / "leader")), answer(Collector(tmp_path / "worker"))
    answers = [leader] * 3 + [worker] * 9

    class Pod(BaseHTTPRequestHandler):
        def do_GET(self):
            body = answers.pop()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    monkeypatch.setattr(collectors, "_MAX_FLEET_BYTES", int(room_for * len(leader)))
    monkeypatch.setattr(collectors, "instance_of", lambda pod: pod["metadata"]["name"])
    pods = [{"metadata": {"name": f"p{number}"}, "status": {"podIP": "127.0.0.1"}} for number in range(12)]
    with ThreadingHTTPServer(("127.0.0.1", 0), Pod) as server:
        server.socket.listen(len(pods))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = {"selector": {"matchLabels": {"app": "x"}}, "port": server.server_address[1]}
        placement = PlacementSpec.model_validate(spec(hotness={"collectors": source}))
        fleet = collectors._fetch(pods, placement, placement.hotness.collectors)
        server.shutdown()
    assert len(fleet.instances) == read
    assert any("1 of them went unread" in warning for warning in fleet.warnings) == (read < 3)
