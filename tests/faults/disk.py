"""A disk that really fills: a tmpfs that only this process and its children see."""

import ctypes
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.faults.hook.sitecustomize import PAGE

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REC, MS_PRIVATE, MNT_DETACH = 0x4000, 0x40000, 2
SIZE = 64 << 20

libc = ctypes.CDLL(None, use_errno=True)


@contextmanager
def small_disk(folder, room):
    """Leave `room` bytes free in the folder. Yields False where mounting is not allowed."""
    aside = folder.with_name(f"{folder.name}-aside")
    shutil.copytree(folder, aside)
    try:
        if not _mount(folder):
            yield False
            return
        _move(aside, folder)
        ballast = folder / "ballast"
        ballast.write_bytes(bytes(shutil.disk_usage(folder).free - room // PAGE * PAGE))
        yield True
        ballast.unlink()
        _move(folder, aside)
        _call(libc.umount2, bytes(folder), MNT_DETACH)
        shutil.rmtree(folder)
        shutil.copytree(aside, folder)
    finally:
        shutil.rmtree(aside)


def _mount(folder):
    user, group = os.getuid(), os.getgid()
    try:
        _call(libc.unshare, CLONE_NEWUSER | CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        _call(libc.mount, b"none", b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None)
        _call(libc.mount, b"tmpfs", bytes(folder), b"tmpfs", ctypes.c_ulong(0), b"size=%d" % SIZE)
    except OSError:
        return False
    return True


def _move(source, target):
    for path in source.iterdir():
        shutil.move(path, target)


def _call(function, *arguments):
    if function(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
