"""What is disturbed. A scenario's set-up fills the workspace and returns the command's arguments."""

from collections.abc import Callable
from dataclasses import dataclass

from tests import ocr_weights
from tests.faults.inputs import PHRASE


@dataclass(frozen=True)
class Scenario:
    set_up: Callable
    faults: dict[str, int]
    """How many trials of each kind of fault the whole plan has."""
    writes: str
    """A kind of unit that the undisturbed command must put or remove, or nothing is being tested."""
    goes_live: bool = False
    """Otherwise a `run` follows, so that there are hits to compare."""
    workers: int = 1
    cold: bool = False
    forgets: str | None = None
    same_files: bool = False


def new_run(stage):
    stage.site.publish(range(15))
    return ["run", stage.site.url, stage.table("a", range(15))]


def nightly_run(stage):
    stage.tuwen(*(arguments := new_run(stage)))
    stage.site.publish(range(15, 20))
    stage.site.publish([3, 7], "改期")
    del stage.site.pages["/post/5"]
    stage.table("a", range(20))
    return arguments


def crawl(stage):
    stage.site.publish(range(30))
    return ["crawl", stage.site.url]


def import_(stage, tables=3):
    return ["import", *(stage.table(n, range(n, 30, tables)) for n in range(tables))]


def last_of(*steps):
    def set_up(stage):
        stage.tuwen(*import_(stage))
        for step in steps[:-1]:
            stage.tuwen(step)
        return [steps[-1]]

    return set_up


def prepare_with_ocr(stage):
    stage.flags += ["ocr.enabled=true", f"ocr.model_dir={ocr_weights.lay_out()}"]
    return last_of("prepare")(stage)


def compaction(stage):
    stage.tuwen(*import_(stage, tables=12))
    return ["prepare"]


def backfill(stage):
    stage.tuwen("run", stage.table("old", range(20)))
    stage.tuwen("import", stage.table("a", range(20, 25)), stage.table("b", range(25, 30)))
    return ["backfill"]


def forget(stage):
    arguments = new_run(stage)
    stage.site.publish([3], PHRASE)
    stage.tuwen(*arguments)
    return ["forget", "--phrase", PHRASE]


def rename(stage):
    """A URL gets a name, which a table gives up."""
    _, url, table = new_run(stage)
    config = stage.folder / "named.toml"
    config.write_text(f"sources = [{{name = 'news', path = '{table}'}}]")
    stage.tuwen("run", url, table, "--config", config)
    config.write_text(
        f"sources = [{{name = 'news', urls = ['{url}']}}, {{name = 'table', path = '{table}'}}]"
    )
    return ["run", "--config", config]


def gc(stage):
    """Three models go live in turn, since the last but one is kept for a rollback."""
    table = stage.table("a", range(30))
    for seed in (1, 2):  # untrained, so that the next is never worse
        stage.tuwen("run", table, flags=["train.epochs=0", f"train.seed={seed}"])
    stage.tuwen("run", table)
    return ["gc"]


# The group kills add up to 212, of which 40 are of a plain `run`. The slowest come first, so that
# parallel jobs end together.
# fmt: off
SCENARIOS = {
    "run-workers": Scenario(new_run, {"group": 3, "parent": 2, "worker": 2}, "models", goes_live=True, workers=2),
    "run": Scenario(new_run, {"group": 18, "parent": 3, "crawler": 1, "disk": 4}, "models", goes_live=True),
    "run-nightly": Scenario(nightly_run, {"group": 16, "parent": 2, "disk": 2}, "vectors", goes_live=True),
    "rename": Scenario(rename, {"group": 12, "disk": 1}, "batches", goes_live=True),
    "crawl": Scenario(crawl, {"group": 22, "parent": 2, "crawler": 2, "disk": 2}, "batches"),
    "run-cold": Scenario(new_run, {"group": 3, "parent": 1}, "models", goes_live=True, cold=True),
    "train": Scenario(last_of("prepare", "train"), {"group": 24, "parent": 1, "disk": 2}, "models"),
    "prepare-workers": Scenario(last_of("prepare"), {"group": 3, "parent": 2, "worker": 2, "disk": 1}, "shards", workers=2),
    "prepare": Scenario(last_of("prepare"), {"group": 14, "disk": 1}, "shards"),
    "prepare-ocr": Scenario(prepare_with_ocr, {"group": 4}, "ocr"),
    "import": Scenario(import_, {"group": 12, "disk": 1}, "batches"),
    "compaction": Scenario(compaction, {"group": 12, "disk": 1}, "batches"),
    "embed": Scenario(last_of("prepare", "train", "embed"), {"group": 12, "disk": 1}, "vectors"),
    "forget": Scenario(forget, {"group": 16, "disk": 2}, "batches", goes_live=True, forgets=PHRASE),
    "backfill": Scenario(backfill, {"group": 14, "disk": 1}, "vectors", goes_live=True),
    "index": Scenario(last_of("prepare", "train", "embed", "index"), {"group": 14, "disk": 1}, "indexes", goes_live=True),
    "gc": Scenario(gc, {"group": 13}, "models", goes_live=True, same_files=True),
}
# fmt: on
