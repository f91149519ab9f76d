"""Log each put and removal in the workspace, and hold the chosen one until the warden has struck."""

import errno
import fcntl
import json
import os
import sys
import threading
import time
from pathlib import Path

VARIABLE = "FAULT_HOOK"
PAGE = os.sysconf("SC_PAGE_SIZE")
LOG, DUE, STRUCK = "operations.jsonl", "due", "struck"


def role_of(pid):
    if b"--multiprocessing-fork" in Path(f"/proc/{pid}/cmdline").read_bytes():
        return "worker"
    return "command" if os.getpgid(pid) == os.getsid(pid) else "crawler"


def on_disk(size):
    return -(-size // PAGE) * PAGE


class Hook:
    def __init__(self, folder, workspace, started, stop_at, role, room):
        self.folder = Path(folder)
        self.workspace = Path(workspace)
        self.started = started
        self.stop_at = stop_at
        self.role = role  # if given, only such processes' operations count towards `stop_at`
        self.room = room  # if given, puts beyond it fail: for where no disk can be mounted

    def __call__(self, event, arguments):
        if event == "os.link":
            self._note("put", _absolute(*arguments[1::2]), _absolute(*arguments[0::2]))
        elif event == "os.remove":
            self._note("remove", _absolute(*arguments), _absolute(*arguments))

    def _note(self, action, path, content):
        if not path.is_relative_to(self.workspace):
            return
        operation = {
            "action": action,
            "path": str(path.relative_to(self.workspace)),
            "role": role_of(os.getpid()),
            "thread": threading.get_native_id(),
            "seconds": time.monotonic() - self.started,
            "growth": _growth(action, path, content),
            "entries": _entries(content) if action == "put" and path.suffix == ".json" else 0,
        }
        with (self.folder / LOG).open("a+") as log:
            fcntl.flock(log, fcntl.LOCK_EX)  # one count across all processes
            log.seek(0)
            so_far = [*map(json.loads, log), operation]
            if self.room is not None and sum(item["growth"] for item in so_far) > self.room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if sum(self.role in (None, item["role"]) for item in so_far) == self.stop_at:
                self._await_strike()
            log.write(json.dumps(operation) + "\n")

    def _await_strike(self):
        (self.folder / DUE).write_text(str(os.getpid()))
        while not (self.folder / STRUCK).exists():
            time.sleep(0.001)


def _absolute(path, folder_fd):
    base = Path(f"/proc/self/fd/{folder_fd}").readlink() if folder_fd >= 0 else Path()
    return (base / os.fsdecode(path)).absolute()


def _growth(action, path, content):
    """A draft's bytes are counted when it is put."""
    if path.name.endswith(".draft") or not content.exists():
        return 0
    size = on_disk(content.stat().st_size)
    return -size if action == "remove" else 0 if path.exists() else size


def _entries(manifest):
    try:
        return json.loads(manifest.read_bytes())["counts"]["entries"]
    except (KeyError, TypeError, ValueError):
        return 0


def install():
    hook = Hook(**json.loads(os.environ[VARIABLE]))
    sys.addaudithook(
        lambda event, arguments: hook(event, arguments) if event[:3] == "os." else None
    )


# A worker also imports this file as a part of the harness, and one hook is enough.
if __name__ == "sitecustomize" and VARIABLE in os.environ:
    install()
