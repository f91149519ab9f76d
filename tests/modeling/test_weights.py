import json
import os
import subprocess
import sys

from corpus.digests import sha256
from corpus.settings import OcrSettings
from modeling.weights import find_ocr_weights
from tests.parts import Site


def mirror(hub, repository, commit, files):
    """As much of the hub's protocol as a download uses."""
    tree = [
        {"type": "file", "path": name, "size": len(data), "oid": sha256(data)[:40]}
        for name, data in files.items()
    ]
    info = json.dumps({"id": repository, "sha": commit}).encode()
    hub.pages[f"/api/models/{repository}"] = hub.pages[
        f"/api/models/{repository}/revision/main"
    ] = info
    hub.pages[f"/api/models/{repository}/tree/{commit}"] = json.dumps(tree).encode()
    for name, data in files.items():
        headers = {"X-Repo-Commit": commit, "ETag": sha256(data)}
        hub.pages[f"/{repository}/resolve/{commit}/{name}"] = (200, headers, data)


def test_ocr_weights_come_from_a_mirror_of_the_hub_once(ocr_folder, tmp_path):
    commit = "c" * 40
    script = (
        "from corpus.settings import OcrSettings; from modeling.weights import find_ocr_weights\n"
    )
    script += "print(find_ocr_weights(OcrSettings()).identity)"
    with Site() as hub:
        for part in ("det", "rec"):
            repository = f"PaddlePaddle/PP-OCRv6_small_{part}_onnx"
            mirror(
                hub,
                repository,
                commit,
                {path.name: path.read_bytes() for path in (ocr_folder / part).iterdir()},
            )
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path)}
        first = subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True
        )
    second = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    expected = find_ocr_weights(OcrSettings(model_dir=ocr_folder)).identity
    assert first.stdout.strip() == second.stdout.strip() == expected, first.stderr
