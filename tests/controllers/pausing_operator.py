"""The operator, which freezes after each write until a test lets it go on."""

import signal

from trimtab.cli.main import main
from trimtab.kube.client import Client


def is_step(method, path):
    return method != "GET" and not path.endswith("/events") and "/leases" not in path


def send_and_freeze(client, method, path, *arguments, send=Client._send, **options):
    response = send(client, method, path, *arguments, **options)
    if is_step(method, path):
        signal.raise_signal(signal.SIGSTOP)
    return response


if __name__ == "__main__":
    Client._send = send_and_freeze
    main()
