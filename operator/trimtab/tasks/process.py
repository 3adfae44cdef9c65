"""Calls functions in a process of their own, which can be killed and which never outlives its parent.

It is a plain subprocess, since multiprocessing would import the caller's main module again.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

from trimtab.common.errors import TrimtabError

Returned = TypeVar("Returned")
_COMMAND = (sys.executable, "-P", "-c", f"from {__name__} import serve; serve()")


class ProcessDiedError(TrimtabError):
    """The process ended before it answered."""


class WorkerProcess:
    def __init__(self, niceness: int = 0) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._scratch = tempfile.TemporaryDirectory(prefix="trimtab-worker-")  # a killed process cannot clean up
        with theirs:
            self._process = subprocess.Popen(
                [*_COMMAND, str(theirs.fileno()), str(niceness)],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"TMPDIR": self._scratch.name},
                process_group=0,  # Ctrl-C is the parent's to handle
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._process.communicate()
        self._connection.close()
        self._scratch.cleanup()

    def call(self, function: Callable[..., Returned], *arguments: object) -> Returned:
        """Return what the function returns there. Whatever it raises is raised here as a TrimtabError."""
        try:
            self._connection.send((function, arguments))
            outcome: Returned | TrimtabError = self._connection.recv()
        except (EOFError, OSError) as error:
            raise ProcessDiedError("The worker process died, perhaps for lack of memory") from error
        if isinstance(outcome, TrimtabError):
            raise outcome
        return outcome

    def kill(self) -> None:
        """Stop it from any thread."""
        self._process.kill()


def serve() -> None:
    """Answer the parent's calls until it goes."""
    os.nice(int(sys.argv[2]))
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may write to the terminal from its own process group
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        connection.send(_outcome(function, arguments))


def _outcome(function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    try:
        return function(*arguments)
    except TrimtabError as error:
        return error
    except Exception as error:
        traceback.print_exc()
        return TrimtabError(f"The task failed unexpectedly ({error!r:.200}); the log has the traceback")


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # the parent never writes, so this returns when its end closes
    os._exit(1)
