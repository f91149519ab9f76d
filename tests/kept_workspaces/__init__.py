"""A small workspace of each format, as it was written, which every later version must open.

`python -m tests.kept_workspaces` writes the present format's. It never replaces one.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
QUERIES = ["红红红红", "学术报告会 topic3", "陆听荷"]
FORGOTTEN = "不宜公开"


def flags(folder, ocr_folder):
    return [
        f"backbone.name={folder / 'backbone'}",
        "backbone.engine=torch",
        f"ocr.model_dir={ocr_folder}",
        "beam.workers=1",
        "shards.image_size=32",
        "train.min_posts=10",
        "train.batch_size=6",
        "train.hidden_size=16",
        "train.learning_rate=0.003",
        "train.patience=30",
    ]
