"""The `prepare` step: OCR, words and one WebDataset shard for each batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from corpus import progress, spelling
from corpus.crashes import CRASHES, Crashes, noted_crashes
from corpus.dictionary import dictionary_name, keep_dictionary, load_dictionary
from corpus.erasure import edit_batch, unmasked_batches
from corpus.errors import InputError
from corpus.privacy import mask_post
from corpus.rewriting import Rewrite, batches_to_compact
from corpus.screening import Screening
from corpus.selection import Selection
from corpus.set_aside import set_aside_in
from corpus.settings import MediaSettings, PrivacySettings, Settings, ShardSettings
from corpus.snapshots import Recipe, Snapshot
from corpus.units import Tally, Units
from corpus.workspace import Writer
from corpus.writing import drop_plain_caches
from modeling.machine_copies import collect_garbage_and_copies
from modeling.weights import OcrWeights, find_ocr_weights
from pipelines.ocr import Reading, ocr_model
from pipelines.runner import Runner
from pipelines.sharding import Sharding

VERSION = 4 + spelling.VERSION


class Preparation(NamedTuple):
    """The settings that shape shards, with the files that they name."""

    shards: ShardSettings
    privacy: PrivacySettings
    weights: OcrWeights | None
    dictionary: str
    media: MediaSettings

    @classmethod
    def of(cls, settings: Settings, dictionary: str | None = None) -> "Preparation":
        words = load_dictionary(settings.words.dictionary) if dictionary is None else dictionary
        weights = find_ocr_weights(settings.ocr)
        return cls(settings.shards, settings.privacy, weights, words, settings.media)

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            shards=self.shards,
            ocr=ocr_model(self.weights) if self.weights else None,
            dictionary=dictionary_name(self.dictionary),
            frames=self.media.frames,
            sound_tracks=self.media.sound_tracks,
            version=VERSION,
        )

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        screening = snapshot.screening.model_copy(update={"settings": self.privacy})
        return snapshot.model_copy(update={"recipe": self.recipe, "screening": screening})


def prepare(
    writer: Writer, runner: Runner, preparation: Preparation, selection: Selection | None = None
) -> Tally:
    """Of every batch or, with a selection, of those and the ones that are prepared already."""
    workspace, before, masks = writer.workspace, writer.snapshot, preparation.privacy.mask
    if not (before.batches or before.recipe):
        raise InputError("there are no posts to prepare; run `tuwen crawl` or `tuwen import` first")
    wanted = _chosen(workspace.batches, preparation.applied_to(before), selection)
    if masks:
        wanted = _masked(workspace.batches, before, wanted)
    keep_dictionary(workspace.dictionaries, preparation.dictionary)
    sharding, tally = Sharding(workspace, before, wanted), Tally()
    if preparation.weights:
        reading = Reading(workspace, runner, preparation.weights, masks)
        masked = reading.masked(sharding.images)
        sharding.screen(masked.holders)
        plain = reading.plain(sharding.wanted_plain)
        sharding.plain, tally = plain.holders, masked.tally + plain.tally
    else:
        sharding.screen({})
    written = sharding.write(runner, sharding.missing)
    fields = ("batches", "prepared", "recipe", "screening", "crashes")
    writer.publish(**{field: getattr(sharding.snapshot, field) for field in fields})
    if masks:
        drop_plain_caches(workspace.store)
    if set(before.batches) - set(wanted.batches) or (masks and not before.screening.settings.mask):
        collect_garbage_and_copies(writer)
    set_aside = len(set_aside_in(workspace.shards, writer.snapshot.shards))
    reused = len(writer.snapshot.shards) - written.made
    return tally + written + Tally(reused=reused, set_aside=set_aside)


def reshard(
    writer: Writer, runner: Runner, batches: Sequence[str], **changes: Screening | Crashes
) -> dict[str, Any]:
    """Make shards by the last recipe, with no model. Returns all the changes to the snapshot.

    A batch whose OCR text or dictionary is not in the workspace is left for the next `prepare`.
    """
    workspace, before = writer.workspace, writer.snapshot
    if before.recipe is None:
        return {**changes, "prepared": ()}
    wanted = before.model_copy(update={**changes, "prepared": tuple(batches)})
    sharding = Sharding(workspace, before, wanted)
    left = sharding.screen_from_cache().keys() & sharding.missing
    if (dictionary := before.recipe.dictionary) and dictionary not in workspace.dictionaries:
        left = set(sharding.missing)
    sharding.write(runner, [batch for batch in sharding.missing if batch not in left])
    prepared = tuple(batch for batch in batches if batch not in left)
    after = sharding.snapshot
    return {"prepared": prepared, "screening": after.screening, "crashes": after.crashes}


def set_aside_crashes(writer: Writer, runner: Runner) -> None:
    """Those that workers have noted."""
    store, crashes = writer.workspace.store, writer.snapshot.crashes
    if noted := noted_crashes(store):
        progress.note(f"setting aside {len(noted)} record(s) that crash a worker")
        crashes = crashes.model_copy(update={"reasons": noted | crashes.reasons})
        writer.publish(**reshard(writer, runner, writer.snapshot.prepared, crashes=crashes))
        for record in noted:
            store.delete(f"{CRASHES}/{record}")


def let_crashes_in(writer: Writer) -> None:
    """Their batches then wait for `prepare`."""
    crashes, prepared = writer.snapshot.crashes, writer.snapshot.prepared
    writer.workspace.store.delete_folder(CRASHES)
    if crashes.reasons:
        others = tuple(batch for batch in prepared if batch not in crashes.homes)
        writer.publish(prepared=others, crashes=Crashes(retries=crashes.retries + 1))


def _chosen(batches: Units, snapshot: Snapshot, selection: Selection | None) -> Snapshot:
    rewrite = Rewrite(batches, snapshot)
    if selection:
        selection.add_to(rewrite)
    else:
        if small := batches_to_compact(batches, snapshot.batches):
            progress.note(f"compacting {len(small)} small batches")
            rewrite.replace(small, rewrite.copy(small))
        rewrite.prepared = set(rewrite.batches)
    return _rewritten(snapshot, rewrite)


def _masked(batches: Units, before: Snapshot, wanted: Snapshot) -> Snapshot:
    """For posts that came in while masking was off."""
    rewrite = Rewrite(batches, wanted)
    for batch in unmasked_batches(batches, before, wanted.prepared):
        edit_batch(rewrite, batch, mask_post)
    return _rewritten(wanted, rewrite)


def _rewritten(snapshot: Snapshot, rewrite: Rewrite) -> Snapshot:
    changes = {"batches": tuple(rewrite.batches), "prepared": rewrite.to_prepare}
    return snapshot.model_copy(update=changes)
