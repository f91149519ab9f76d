"""The speed of every feature, beside its peer where it has one.

python -m benchmarks [PART...] [--without-bf16]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from corpus.machine import cache_folder

PEER = "PEER"
PARTS = {
    "whole-run": ["whole_run", PEER],
    "ocr": ["ocr_speed"],
    "encoders": ["encoder_speed"],
    "shards": ["shard_speed", PEER],
    "crawl": ["crawl_speed"],
    "ann": ["ann", PEER],
    "overhead": ["overhead"],
    "memory": ["worker_memory"],
    "interfaces": ["interfaces"],
}


def peer_python() -> Path:
    """Its environment is made once."""
    folder, uv = cache_folder("benchmarks") / "peers", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "-p", sys.executable, folder], check=True)
    wanted = Path(__file__).with_name("peers.txt")
    subprocess.run([*uv, "pip", "install", "-p", folder, "-r", wanted], check=True)
    return folder / "bin/python"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--without-bf16", action="store_true", help="as on an older Xeon")
    given = parser.parse_args()
    if unknown := set(given.parts) - PARTS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(PARTS)}")
    if given.without_bf16:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_VNNI"
    for part in given.parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        module, *arguments = (peer_python() if word == PEER else word for word in PARTS[part])
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True)


if __name__ == "__main__":
    main()
