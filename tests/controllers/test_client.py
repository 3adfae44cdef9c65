import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import kubernetes
import pytest

from trimtab.kube import client, watch
from trimtab.kube.client import CONFIG_MAP, ApiError, Client


def test_a_long_list_comes_in_pages(namespace, monkeypatch):
    for number in range(5):
        namespace.create(CONFIG_MAP, f"c{number}", {"labels": {"paged": str(number)}})
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    pages, send = [], namespace.client._send
    monkeypatch.setattr(namespace.client, "_send", lambda *arguments: pages.append(1) or send(*arguments))
    found = namespace.client.list(CONFIG_MAP, namespace.name, {"paged": None})
    assert ([each["metadata"]["name"] for each in found], len(pages)) == ([f"c{number}" for number in range(5)], 3)


@pytest.fixture
def scripted(monkeypatch):
    """A client of a server that gives these answers in turn, the paths that were asked for, and the waits."""
    answers, paths, waits = [], [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            code, wait, body = answers.pop(0)
            self.send_response(code)
            self.send_header("Retry-After", str(wait))
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() + b"\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        configuration = kubernetes.client.Configuration(host=f"http://127.0.0.1:{server.server_port}")
        configuration.retries, configuration.proxy = False, None
        clock = type("Clock", (), {"sleep": waits.append})
        monkeypatch.setattr(client, "time", clock)
        monkeypatch.setattr(watch, "time", clock)
        yield Client(configuration), answers, paths, waits
        server.shutdown()


def test_a_throttled_request_is_sent_again_when_the_server_says(scripted):
    api, answers, _, waits = scripted
    answers += [(429, 3, {}), (200, 0, {"kind": "ConfigMap"}), (429, 60, {"message": "busy"})]
    assert (api.get(CONFIG_MAP, "n", "c"), waits) == ({"kind": "ConfigMap"}, [3])
    with pytest.raises(ApiError, match="busy") as refused:
        api.get(CONFIG_MAP, "n", "c")
    assert (refused.value.retry_after, waits) == (60, [3])


def test_a_watch_keeps_its_place_unless_the_server_has_lost_it(scripted):
    api, answers, paths, waits = scripted
    event = {"type": "ADDED", "object": {"metadata": {"resourceVersion": "7"}}}
    answers += [(200, 0, event), (429, 40, {}), (500, 0, {}), (410, 0, {})]

    def stop():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        watch.follow(api, CONFIG_MAP, "n", "", lambda _: None, on_gap=stop)
    assert (["resourceVersion=7" in path for path in paths], waits) == ([False, True, True, True], [40, 2])
