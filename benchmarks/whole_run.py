"""From the URLs of three real sites to an index, beside a stock script; and a second run.

python -m benchmarks.whole_run [PYTHON_WITH_AUTOFAISS [NEW_WORKSPACE_TO_KEEP]]
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import costs
from benchmarks.command import TUWEN, tuwen
from benchmarks.data import served_sites
from corpus.digests import sha256
from corpus.settings import load_settings
from modeling.encoder import tuned_folder
from modeling.weights import backbone_folder, find_backbone


def main(peer: str | None = None, kept: str | None = None) -> None:
    settings = load_settings().backbone
    backbone_folder(find_backbone(settings))  # these two are done once on each machine
    tuned_folder(find_backbone(settings), settings.engine)
    with served_sites() as urls, TemporaryDirectory() as scratch:
        workspace = kept or scratch
        command = *TUWEN, "run", *urls, "-w", workspace, "--json"
        ours, outcome = costs.run(*command)
        steps = {
            name: round(step["seconds"]) for name, step in json.loads(outcome)["steps"].items()
        }
        status = tuwen("status", "-w", workspace)
        print(f"tuwen: {ours}; {status['posts']} posts, {status['images']} images; {steps}")
        before = checksums(workspace)
        again, outcome = costs.run(*command)
        made = sum(step["made"] for step in json.loads(outcome)["steps"].values())
        changed = len(before - checksums(workspace))
        print(
            f"the same run again: {again}; made {made} units, changed {changed} files", flush=True
        )
        if peer:
            with TemporaryDirectory() as folder:
                stock = sys.executable, "-m", "benchmarks.stock_run", folder, peer, *urls
                theirs, summary = costs.run(*stock)
            print(f"stock: {theirs}; {summary.decode().strip()}")
            print(f"tuwen is {theirs.seconds / ours.seconds:.2f} times as fast")


def checksums(folder: str) -> set[tuple[Path, str]]:
    return {(path, sha256(path.read_bytes())) for path in Path(folder).rglob("*") if path.is_file()}


if __name__ == "__main__":
    main(*sys.argv[1:])
