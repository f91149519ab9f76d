"""Short captions: `tuwen run` on Flickr8k-CN, then the live model on the official test split.

An argument names a workspace to keep, which saves the reading and encoding on the next run.
"""

import sys
from tempfile import TemporaryDirectory

from benchmarks.command import tuwen
from benchmarks.data import data_set
from benchmarks.recall_table import print_recalls
from modeling.evaluation import Evaluation


def main() -> None:
    with TemporaryDirectory() as folder:
        workspace = sys.argv[1] if sys.argv[1:] else folder
        tuwen("run", data_set("flickr8k-cn") / "pairs.csv", "-w", workspace)
        evaluation = Evaluation.model_validate(tuwen("evaluate", "-w", workspace))
    print(f"{evaluation.posts} test images")
    print_recalls(
        {"tuwen, untrained": evaluation.untrained, "tuwen, live model": evaluation.metrics}
    )


if __name__ == "__main__":
    main()
