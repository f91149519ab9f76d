"""`evaluate`: the live model, on the workspace's test split or on a table of the user's."""

from corpus import progress
from corpus.dictionary import kept_dictionary
from corpus.errors import InputError
from corpus.indexes import live_of, read_contents
from corpus.machine import scratch_folder
from corpus.settings import Settings
from corpus.shards import set_aside_in
from corpus.workspace import Workspace
from modeling.evaluation import Evaluation, evaluate_given_pairs, evaluate_test_split
from modeling.model_unit import backbone_of
from modeling.weights import Backbone
from pipelines.features import encode_shards
from pipelines.importing.step import import_sources
from pipelines.prepare import Preparation, prepare
from pipelines.runner import Runner


def evaluate(workspace: Workspace, settings: Settings) -> Evaluation:
    """On the posts that are prepared. Any that the live model has not met are encoded first."""
    with workspace.reading() as snapshot, Runner(settings.beam) as runner:
        model = workspace.models[live_of(snapshot).model]
        backbone = backbone_of(model, settings.backbone)
        encode_shards(workspace, runner, settings.backbone.engine, backbone, snapshot.shards)
        return evaluate_test_split(model, workspace, snapshot.shards)


def evaluate_table(workspace: Workspace, settings: Settings) -> Evaluation:
    """The settings' one source goes through a scratch workspace, and never into the user's."""
    with workspace.reading() as snapshot, scratch_folder() as folder:
        live = live_of(snapshot)
        model, contents = workspace.models[live.model], read_contents(workspace.indexes[live.index])
        dictionary = kept_dictionary(workspace.dictionaries, contents.dictionary)
        scratch = Workspace(str(folder))
        shards = encode_in(scratch, settings, backbone_of(model, settings.backbone), dictionary)
        return evaluate_given_pairs(model, scratch, shards)


def encode_in(
    scratch: Workspace, settings: Settings, backbone: Backbone, dictionary: str | None = None
) -> tuple[str, ...]:
    """Import, prepare and encode the settings' sources. Returns their shards."""
    preparation = Preparation.of(settings, dictionary)
    with scratch.writing() as writer, Runner(settings.beam) as runner:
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
