"""`evaluate`: the live model, on the workspace's test split or on a table of the user's."""

from pathlib import Path

from corpus import progress
from corpus.dictionary import kept_dictionary
from corpus.errors import InputError
from corpus.indexes import live_of, read_contents
from corpus.machine import scratch_folder
from corpus.set_aside import set_aside_in
from corpus.settings import Settings
from corpus.snapshots import Snapshot
from corpus.takedowns import pending_marks, read_marks
from corpus.units import Unit
from corpus.workspace import Workspace
from modeling.evaluation import (
    Evaluation,
    Findings,
    Material,
    evaluate_given_pairs,
    evaluate_test_split,
)
from modeling.model_unit import backbone_of
from modeling.weights import Backbone
from pipelines.features import encode_shards
from pipelines.importing.step import import_sources
from pipelines.prepare import Preparation, prepare
from pipelines.runner import Runner
from tuwen.evaluation_report import write_report


def evaluate(workspace: Workspace, settings: Settings, report: Path | None = None) -> Evaluation:
    """On the posts that are prepared. Any that the live model has not met are encoded first."""
    with workspace.reading() as snapshot:
        model = workspace.models[live_of(snapshot).model]
        for backbone in _both_backbones(model, settings):
            encode_prepared(workspace, snapshot, settings, backbone)
        forgotten = pending_marks(workspace, snapshot)
        material = Material(workspace, snapshot.shards, forgotten, snapshot.screening.held)
        return _reported(evaluate_test_split(model, material), material, report)


def evaluate_table(
    workspace: Workspace, settings: Settings, report: Path | None = None
) -> Evaluation:
    """The settings' one source goes through a scratch workspace, and never into the user's."""
    settings = settings.on_this_machine
    with workspace.reading() as snapshot, scratch_folder() as folder:
        model = workspace.models[live_of(snapshot).model]
        scratch, (backbone, *others) = Workspace(str(folder)), _both_backbones(model, settings)
        shards = encode_in(scratch, settings, backbone, live_dictionary(workspace, snapshot))
        for other in others:
            encode_prepared(scratch, scratch.snapshot(), settings, other)
        material = Material(scratch, shards, read_marks(workspace), snapshot.screening.held)
        return _reported(evaluate_given_pairs(model, material), material, report)


def _both_backbones(model: Unit, settings: Settings) -> list[Backbone]:
    """The model's and the untrained model's, which are one unless it is fine-tuned."""
    backbone = backbone_of(model, settings.backbone)
    return [backbone, backbone.pretrained] if backbone.fine_tuning else [backbone]


def _reported(findings: list[Findings], material: Material, report: Path | None) -> Evaluation:
    if report:
        write_report(report, findings, material)
        progress.note(f"wrote {report}")
    first, *others = (found.evaluation for found in findings)
    return first.model_copy(update={"other_kinds": tuple(others)})


def live_dictionary(workspace: Workspace, snapshot: Snapshot) -> str:
    contents = read_contents(workspace.indexes[live_of(snapshot).index])
    return kept_dictionary(workspace.dictionaries, contents.dictionary)


def encode_prepared(
    workspace: Workspace, snapshot: Snapshot, settings: Settings, backbone: Backbone
) -> None:
    with Runner(settings.beam) as runner:
        encode_shards(workspace, runner, settings.backbone.engine, backbone, snapshot.shards)


def encode_in(
    scratch: Workspace, settings: Settings, backbone: Backbone, dictionary: str | None = None
) -> tuple[str, ...]:
    """Import, prepare and encode the settings' sources. Returns their shards."""
    preparation = Preparation.of(settings, dictionary)
    with scratch.writing() as writer, Runner(settings.on_this_machine.beam) as runner:
        for report in import_sources(writer, settings.sources, settings.privacy.mask).reports:
            if report.error:
                raise InputError(report.error)
            for record in report.set_aside:
                progress.note(f"set aside: {record.reason}")
        prepare(writer, runner, preparation)
        shards = writer.snapshot.shards
        for record in set_aside_in(scratch.shards, shards):
            progress.note(f"set aside: {record.reason}")
        encode_shards(scratch, runner, settings.backbone.engine, backbone, shards)
        return shards
