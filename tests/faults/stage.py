"""One scenario's workspace, site and undisturbed run, and the trials that are held against it."""

import json
import shutil
import time
from dataclasses import dataclass
from itertools import islice

from tests.faults import checks, inputs, storage
from tests.faults.checks import Evidence, Outcome
from tests.faults.orders import Order
from tests.faults.scenarios import SCENARIOS
from tests.faults.server import HarnessError
from tests.faults.website import Website

MAX_DRAWS = 10
FLAGS = [
    "backbone.engine=torch",
    "ocr.enabled=false",
    "beam.workers=1",
    "train.min_posts=5",
    "train.epochs=6",
    "train.hidden_size=32",
    "train.learning_rate=0.01",
    "train.checkpoint_interval=0",
]


class CommandError(HarnessError):
    """A command that nothing disturbed did not end well."""


@dataclass(frozen=True)
class Result:
    scenario: str
    kind: str
    trial: str
    problems: list[str]
    seconds: float = 0
    note: str = ""
    evidence: Evidence | None = None


def play(server, name, trials, may_mount=True):
    """A result for each trial, or one that says why the scenario could not go on."""
    with Website(name) as site:
        try:
            stage = Stage(server, name, site, may_mount)
            yield from map(stage.hold, trials)
        except (HarnessError, LookupError) as error:
            yield Result(name, "set-up", name, [str(error)])


class Stage:
    def __init__(self, server, name, site, may_mount):
        self.server = server
        self.name = name
        self.scenario = SCENARIOS[name]
        self.site = site
        self.may_mount = may_mount
        self.flags = [f"backbone.name={server.backbone}", *FLAGS]
        self.folder = server.folder / name
        # A small disk is mounted over the workspace's parent.
        self.volume = self.folder / "volume"
        self.workspace = self.volume / "workspace"
        self.volume.mkdir(parents=True)
        (self.folder / "queries.txt").write_text("\n".join(inputs.QUERIES), "utf-8")
        self.arguments = self.scenario.set_up(self)
        shutil.copytree(self.volume, self.folder / "start")
        self.reference = self._undisturbed()

    def table(self, name, numbers):
        return inputs.table(self.folder / "tables" / f"{name}.csv", numbers)

    def tuwen(self, *arguments, flags=()):
        return self._checked(arguments, self._start(arguments, flags))

    def hold(self, trial):
        started = time.monotonic()
        for fault in islice(trial.faults(self.reference.command), MAX_DRAWS):
            shutil.rmtree(self.volume)
            shutil.copytree(self.folder / "start", self.volume)
            disturbed, sent = self._command(fault)
            # A command that ends well on a small disk may have hidden an error.
            if disturbed.struck or fault.kind == "disk":
                evidence, problems = self._judge(fault, disturbed, sent)
            else:
                evidence, problems = None, list(checks.undisturbed(disturbed))
            if disturbed.struck or problems:
                break
        else:
            evidence, problems = None, ["missed: the command ended before the fault"]
        label = f"{self.name}:{fault}"
        if problems:
            shutil.copytree(self.volume, self.folder / "failed" / label, dirs_exist_ok=True)
        seconds = time.monotonic() - started
        return Result(self.name, fault.kind, label, problems, seconds, _note(disturbed), evidence)

    def _judge(self, fault, disturbed, sent):
        committed = storage.committed_units(self.workspace)
        try:
            evidence = Evidence(fault, disturbed, sent, committed, self._finish(), self.reference)
        except CommandError as error:
            return None, [*checks.unfinished(disturbed), f"afterwards: {error}"]
        return evidence, checks.problems(evidence)

    def _undisturbed(self):
        phrase, kind = self.scenario.forgets, self.scenario.writes
        if phrase and not storage.files_holding(self.workspace, phrase):
            raise HarnessError("there is nothing to forget")
        outcome = self._finish()
        if kind not in {storage.kind_of(item.path) for item in outcome.command.operations}:
            raise HarnessError(f"the undisturbed command did not touch {kind}/")
        if not (outcome.posts and all(outcome.hits.values())):
            raise HarnessError("the undisturbed run left nothing to find")
        if outcome.holding:
            raise HarnessError(f"the undisturbed command left the phrase in {outcome.holding}")
        return outcome

    def _finish(self):
        scenario = self.scenario
        command, sent = self._command()
        self._checked(self.arguments, command)
        self.tuwen("verify")
        # The first few are read before the follow-up can make up for anything.
        return Outcome(
            command=command,
            sent=sent,
            status=self._ask("status"),
            files=storage.work_files(self.workspace) if scenario.same_files else None,
            holding=storage.files_holding(self.workspace, scenario.forgets)
            if scenario.forgets
            else [],
            posts=self._ask("export", "posts")["posts"],
            follow_up=None if scenario.goes_live else self.tuwen("run"),
            hits=self._search("images") | self._search("posts"),
        )

    def _search(self, find):
        queries = self.folder / "queries.txt"
        found = self._ask("search", "--queries", queries, "--find", find, "-k", checks.HITS)
        return {(find, result["query"]): result["hits"] for result in found["results"]}

    def _ask(self, *arguments):
        return json.loads(self.tuwen(*arguments, "--json").stdout)

    def _command(self, fault=None):
        """The scenario's own command, and what the site sent it."""
        self.site.take_sent()
        flags = [f"beam.workers={self.scenario.workers}"]
        ending = self._start(self.arguments, flags, cold=self.scenario.cold, fault=fault)
        return ending, self.site.take_sent()

    def _start(self, arguments, flags, cold=False, fault=None):
        options = [part for flag in [*self.flags, *flags] for part in ("--set", flag)]
        line = [*["-m", "tuwen"] * cold, *arguments, "-w", self.workspace, *options]
        return self.server.run(
            Order(
                arguments=list(map(str, line)),
                workspace=str(self.workspace),
                cold=cold,
                fault=fault,
                may_mount=self.may_mount,
            )
        )

    @staticmethod
    def _checked(arguments, ending):
        if wrong := list(checks.undisturbed(ending)):
            raise CommandError(f"`{arguments[0]}`: {'; '.join(wrong)}")
        return ending


def _note(disturbed):
    done = [item for item in disturbed.operations if not item.path.endswith(".draft")]
    where = (
        f"after {done[-1].action} in {storage.kind_of(done[-1].path)}" if done else "before any put"
    )
    disk = f", {disturbed.disk} disk" if disturbed.disk else ""
    return f"exit {disturbed.code} {where}{disk}"
