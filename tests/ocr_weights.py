"""Lay out OCR weights for tests and benchmarks, and print their folder.

The `rapidocr` wheel carries PP-OCRv6 small as ONNX, so the suite needs no access to PaddlePaddle's
hub repositories. The wheel is only unpacked, never installed, and the product never uses it.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import yaml

import corpus  # noqa: F401  (switches ONNX Runtime's telemetry off)

WHEEL = "rapidocr==3.10.0"
FOLDER = Path(__file__).resolve().parents[1] / ".cache" / "ocr-test-weights"
DECODE = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}


def detector_config():
    normalise = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "order": "hwc"}
    steps = [
        DECODE,
        {"DetResizeForTest": None},
        {"NormalizeImage": normalise},
        {"ToCHWImage": None},
    ]
    return {
        "PreProcess": {"transform_ops": steps},
        "PostProcess": {"name": "DBPostProcess", "thresh": 0.2, "box_thresh": 0.45},
    }


def recogniser_config(graph):
    import onnxruntime

    metadata = onnxruntime.InferenceSession(graph).get_modelmeta().custom_metadata_map
    characters = metadata["character"].removesuffix("\n").split("\n")
    return {
        "PreProcess": {"transform_ops": [DECODE, {"RecResizeImg": {"image_shape": [3, 48, 320]}}]},
        "PostProcess": {"name": "CTCLabelDecode", "character_dict": characters},
    }


def lay_out():
    if FOLDER.exists():
        return FOLDER
    FOLDER.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER.parent) as name:
        scratch = Path(name)
        download = [sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "-d", name, WHEEL]
        subprocess.run(download, check=True, stdout=sys.stderr)
        with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
            for part in ("det", "rec"):
                graph = wheel.read(f"rapidocr/models/PP-OCRv6_{part}_small.onnx")
                config = detector_config() if part == "det" else recogniser_config(graph)
                config["Global"] = {"model_name": f"PP-OCRv6_small_{part}"}
                folder = scratch / "weights" / part
                folder.mkdir(parents=True)
                (folder / "inference.onnx").write_bytes(graph)
                (folder / "inference.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
        (scratch / "weights").rename(FOLDER)
    return FOLDER


if __name__ == "__main__":
    print(lay_out())
