"""What this machine offers: cores, and a folder for files that can always be made again."""

import os
from pathlib import Path

import platformdirs


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder(name: str) -> Path:
    folder = platformdirs.user_cache_path("tuwen") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
