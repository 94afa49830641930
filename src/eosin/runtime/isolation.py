"""The map in a process of its own, so that a crash in native code costs only one item.

The two processes exchange pickles over the child's standard input and output. Unlike
multiprocessing, this does not run the user's script again, and it works inside a Dask worker.
"""

import itertools
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from eosin.runtime.inference import accelerator, set_accelerator
from eosin.runtime.progress import Advance, listening, log, task

T = TypeVar("T")
R = TypeVar("R")


class _Died(Exception):
    """With how, as in 'crashed (SIGSEGV)'."""


def isolated_map(
    function: Callable[[T], R], items: Iterable[T], lost: Callable[[T, str], R]
) -> Generator[R, None, None]:
    """Results in order, one item at a time. One that kills the process gives `lost(item, how)`.

    `function` is pickled once per process. Its exceptions, messages and progress arrive here.
    """
    waiting = iter(items)
    for item in waiting:
        with _child() as child:
            try:
                _ask(child, (function, accelerator(), log.getEffectiveLevel()))
            except _Died as death:
                raise ChildProcessError(f"A process to read slides in {death}") from None
            for item in itertools.chain([item], waiting):  # noqa: B020
                try:
                    result = _ask(child, item)
                except _Died as death:
                    yield lost(item, str(death))
                    break
                yield result


@contextmanager
def _child() -> Iterator[subprocess.Popen[bytes]]:
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    try:
        yield child
    finally:
        child.kill()
        with suppress(OSError):
            child.communicate()


def _ask(child: Any, request: object) -> Any:
    with ExitStack() as stack:
        bars: dict[int, tuple[ExitStack, Advance]] = {}
        with suppress(OSError):  # Reading tells how it died.
            pickle.dump(pickle.dumps(request), child.stdin)
            child.stdin.flush()
        while True:
            try:
                message = pickle.load(child.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise _Died(_how(child.wait())) from None
            match message:
                case "result", result:
                    return result
                case "error", error:
                    raise error
                case "log", level, text:
                    log.log(level, "%s", text)
                case "begin", key, label, total:
                    own = stack.enter_context(ExitStack())
                    bars[key] = own, own.enter_context(task(label, total))
                case "advance", key, done if key in bars:
                    bars[key][1](done)
                case "end", key if key in bars:
                    bars.pop(key)[0].close()


def _how(status: int) -> str:
    if status >= 0:
        return f"crashed (status {status})"
    if -status == signal.SIGKILL:
        return "was killed, probably for lack of memory"
    return f"crashed ({signal.strsignal(-status)})"


def serve() -> None:
    """The child's side. It ends as soon as the parent does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies, lock, keys = os.fdopen(os.dup(1), "wb"), threading.Lock(), itertools.count()
    incoming = os.fdopen(os.dup(0), "rb")
    # Libraries must not print into the replies, or wait on the requests.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def receive() -> None:
        try:
            while True:
                requests.put(pickle.load(incoming))
        finally:
            os._exit(0)

    def send(*message: object) -> None:
        content = pickle.dumps(message)
        with lock:
            replies.write(content)
            replies.flush()

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send("log", record.levelno, self.format(record))

    @contextmanager
    def bar(label: str, total: int) -> Iterator[Advance]:
        send("begin", key := next(keys), label, total)
        try:
            yield lambda done: send("advance", key, done)
        finally:
            send("end", key)

    threading.Thread(target=receive, daemon=True).start()
    function, chosen, level = pickle.loads(requests.get())
    set_accelerator(chosen)
    log.setLevel(level)
    log.addHandler(Relay())
    send("result", None)
    with listening(bar):
        while True:
            try:
                send("result", function(pickle.loads(requests.get())))
            except Exception as error:
                send("error", error)
