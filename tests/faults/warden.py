"""Run one command in a session of its own, strike it, and see that all of its processes end."""

import atexit
import json
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from tests.faults.disk import libc, small_disk
from tests.faults.hook import sitecustomize as hook
from tests.faults.orders import Ending, Operation

PR_SET_CHILD_SUBREAPER = 36
TICK = 0.004


class Warden:
    def __init__(self, order, folder):
        self.order = order
        self.folder = folder
        self.server = os.getppid()
        self.pid = self.code = self.started = None
        self.struck = False

    def run(self):
        # Orphans become our children, so none escapes notice, whatever its group or session.
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        room, disk = self._amount("room"), nullcontext(False)
        if room is not None and self.order.may_mount:
            disk = small_disk(Path(self.order.workspace).parent, room)
        with disk as is_mounted:
            try:
                self._start(None if is_mounted else room)
                hung = not self._wait(self._has_ended, self.order.deadline)
                seconds = time.monotonic() - self.started
                (self.folder / hook.STRUCK).touch()
                self._wait(lambda: not self._reap(), 0 if hung else self.order.grace)
            finally:
                survivors = self._end_descendants()
        if room is not None:
            self.struck = self.code != 0
        elif self.struck and not self.order.fault.role:
            self.struck = self.code == -signal.SIGKILL
        return Ending(
            code=self.code,
            seconds=seconds,
            stdout=self._read("stdout"),
            stderr=self._read("stderr"),
            operations=list(map(Operation.model_validate_json, self._read(hook.LOG).splitlines())),
            struck=self.struck,
            hung=hung,
            survivors=[] if hung else survivors,
            disk=None if room is None else "tmpfs" if is_mounted else "simulated",
        )

    def _amount(self, measure):
        fault = self.order.fault
        return fault.amount if fault and fault.measure == measure else None

    def _read(self, name):
        path = self.folder / name
        return path.read_text("utf-8", "replace") if path.exists() else ""

    def _start(self, room):
        self.started = time.monotonic()
        os.environ[hook.VARIABLE] = json.dumps(
            {
                "folder": str(self.folder),
                "workspace": self.order.workspace,
                "started": self.started,
                "stop_at": self._amount("op"),
                "role": self.order.fault and self.order.fault.role,
                "room": room,
            }
        )
        self.pid = os.fork()
        if not self.pid:
            _become_command(self.order, self.folder)

    def _wait(self, condition, seconds):
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline or os.getppid() != self.server:
                return False
            time.sleep(TICK)
        return True

    def _has_ended(self):
        self._reap()
        if self.code is None and self._is_due():
            with suppress(ProcessLookupError, FileNotFoundError):
                self.struck = self._strike()
            (self.folder / hook.STRUCK).touch()
        return self.code is not None

    def _is_due(self):
        if not self.order.fault or (self.folder / hook.STRUCK).exists():
            return False
        if (delay := self._amount("ms")) is not None:
            return time.monotonic() - self.started >= delay / 1000
        return bool(self._read(hook.DUE))

    def _strike(self):
        fault, victims = self.order.fault, [self.pid]
        if fault.kind == "group":
            victims = [-self.pid]
        elif fault.role and fault.measure == "op":
            victims = [int(self._read(hook.DUE))]
        elif fault.role:
            victims = [item.pid for item in _descendants() if hook.role_of(item.pid) == fault.role]
        if victims:
            os.kill(victims[fault.amount % len(victims)], signal.SIGKILL)
        return bool(victims)

    def _reap(self):
        """Whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _end_descendants(self):
        names = {}
        while self._reap():
            for process in _descendants():
                with suppress(psutil.NoSuchProcess):
                    names.setdefault(process.pid, " ".join(process.cmdline()))
                    process.kill()
            time.sleep(TICK)
        return list(names.values())


def _descendants():
    return psutil.Process().children(recursive=True)


def _become_command(order, folder):
    code = 1
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number, name in enumerate(("stdout", "stderr"), 1):
            os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
        if order.cold:
            os.execv(sys.executable, [sys.executable, *order.arguments])
        hook.install()
        code = _call_tuwen(order.arguments)
        # What an interpreter does at exit, less the second that it takes to unload the libraries.
        threading._shutdown()
        atexit._run_exitfuncs()
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def _call_tuwen(arguments):
    from tuwen.cli import app

    try:
        app(arguments, prog_name="tuwen")
    except SystemExit as ending:
        return ending.code or 0
    return 0
