"""Time a process from outside, and a call from inside.

This imports no numerical library: a child's peak memory starts from that of its parent.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MARK = "clock "


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """In seconds, on all cores together."""
    megabytes: float
    """The peak of the largest process."""
    call: float | None
    """The wall time of the part that the process gave to `clocked`."""
    lines: list[str]
    """What else it printed."""

    def __str__(self):
        return f"{self.wall:.1f} s, {self.megabytes:,.0f} MB"


def clocked(call):
    """In a child of `measure`: mark the start and the end of `call`."""
    print(f"{MARK}{time.monotonic()}", flush=True)
    result = call()
    print(f"\n{MARK}{time.monotonic()}", flush=True)
    return result


def measure(*command, cache=None, client=None):
    """Run `command`. A server is timed until `client`, given the link it prints, returns."""
    environment = os.environ | ({"EOSIN_CACHE": str(cache)} if cache else {})
    with tempfile.TemporaryFile("w+") as errors:
        start, lines = time.monotonic(), []
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment
        ) as process:
            served = None
            for line in process.stdout:
                lines.append(line.rstrip())
                if client and line.startswith("http://"):
                    try:
                        client(line.strip())
                    finally:
                        served = time.monotonic()
                        process.send_signal(signal.SIGINT)
            _, status, usage = os.wait4(process.pid, 0)
        end = served or time.monotonic()
        if status:
            errors.seek(0)
            raise ChildProcessError(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
    marks = [float(line.removeprefix(MARK)) for line in lines if line.startswith(MARK)]
    return Cost(
        wall=end - start,
        cpu=usage.ru_utime + usage.ru_stime,
        megabytes=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
        call=(served or marks[1]) - marks[0] if marks else None,
        lines=[line for line in lines if line and not line.startswith(MARK)],
    )


def measure_peer(python, job, source):
    """A job of `peers.py`, under the peer's interpreter."""
    with tempfile.TemporaryDirectory() as out:
        return measure(python, Path(__file__).with_name("peers.py"), job, source, out)


def eosin_command(*arguments):
    return sys.executable, "-m", "eosin", *arguments


def cold_cache(folder):
    """A new cache in `folder` with the weights, but no features and no verdicts on any images."""
    from platformdirs import user_cache_dir

    usual = Path(os.environ.get("EOSIN_CACHE") or user_cache_dir("eosin")).expanduser().absolute()
    encoders = Path(folder, "cache", "encoders")
    encoders.mkdir(parents=True)
    for file in filter(Path.is_file, usual.glob("encoders/*")):
        (encoders / file.name).symlink_to(file)
    return encoders.parent


if __name__ == "__main__":
    import eosin

    name, arguments, options = json.loads(sys.argv[1])
    verb = getattr(eosin, name)
    if name == "view":
        options["announce"] = lambda link: print(link, flush=True)
    clocked(lambda: verb(*arguments, **options))
