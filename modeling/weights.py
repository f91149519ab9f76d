"""Find pretrained weights, in a folder or on the hub, and name them by what they are."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from corpus import progress
from corpus.digests import digest
from corpus.errors import ModelUnavailableError
from corpus.machine import cache_folder
from corpus.records import Document
from corpus.settings import BackboneSettings, MediaSettings, OcrSettings, TrainSettings
from corpus.store import Store

PINNED_REVISIONS = {"google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"}
BACKBONE_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]
OLDER_WEIGHT_FILES = ["pytorch_model*.bin"]
BACKBONE_SETTING, AUDIO_SETTING = "backbone.name", "media.audio_encoder"
TEXT_EXPERT, IMAGE_EXPERT = "train.text_expert", "train.image_expert"
WORD_MODEL = "train.word_model"
WORD_MODEL_RECORD = "word_layer.word_model"
"""Among fine-tuned weights, the bytes of the `Backbone` whose features the layer takes."""
ROLES = {
    BACKBONE_SETTING: "backbone",
    AUDIO_SETTING: "audio encoder",
    TEXT_EXPERT: "text expert",
    IMAGE_EXPERT: "image expert",
    WORD_MODEL: "word model",
}
OCR_REPOSITORY = "PaddlePaddle/PP-OCRv6_small_{part}_onnx"
OCR_FILES = ["inference.onnx", "inference.yml"]


class Backbone(Document):
    """A dual encoder, exactly: a model records it, and is only ever used with it."""

    name: str
    revision: str | None
    identity: str
    audio: "Backbone | None" = None
    """The encoder of sounds that goes with it, where there are any."""
    fine_tuning: str | None = None
    """The SHA-256 of the weights that replace some of its own. They are in the model's unit."""

    @property
    def fingerprint(self) -> str:
        """Equal for backbones that give equal features."""
        return digest(self.identity, self.fine_tuning) if self.fine_tuning else self.identity

    @property
    def pretrained(self) -> "Backbone":
        """As it came. The untrained model stands on this one."""
        return self.model_copy(update={"fine_tuning": None})


@dataclass(frozen=True)
class OcrWeights:
    det: Path
    rec: Path
    identity: str

    @property
    def here(self) -> "OcrWeights":
        """On a machine that has received them, its copy."""
        folder = received_folder(self)
        return replace(self, det=folder / "det", rec=folder / "rec") if folder.exists() else self


Weights = Backbone | OcrWeights


def find_backbone(settings: BackboneSettings) -> Backbone:
    return _find(settings.name, settings.revision, BACKBONE_SETTING)


def find_audio_encoder(settings: MediaSettings) -> Backbone:
    found = _find(settings.audio_encoder, None, AUDIO_SETTING)
    folder = audio_encoder_folder(found)
    with suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((folder / "config.json").read_bytes())["model_type"] == "whisper":
            return found
    raise ModelUnavailableError(f"{AUDIO_SETTING}: {found.name} is not a Whisper model")


def find_aide(name: str, setting: str) -> Backbone:
    return _find(name, None, setting)


def find_aides(settings: TrainSettings) -> dict[str, Backbone]:
    """The experts and the word model that a training needs, by their settings."""
    names: dict[str, str | None] = {}
    if settings.method == "soft-margin":
        names |= {TEXT_EXPERT: settings.text_expert, IMAGE_EXPERT: settings.image_expert}
    if settings.fine_tune == "embedding":
        names[WORD_MODEL] = settings.word_model
    return {setting: find_aide(name, setting) for setting, name in names.items() if name}


def find_again(recorded: Backbone, settings: BackboneSettings) -> Backbone:
    """A model's backbone, in the configured folder if it has moved there."""
    is_folder = Path(settings.name).expanduser().joinpath("config.json").is_file()
    configured = find_backbone(settings) if is_folder and not recorded.revision else recorded
    moved = configured.model_copy(
        update={"audio": recorded.audio, "fine_tuning": recorded.fine_tuning}
    )
    return moved if configured.identity == recorded.identity else recorded


def backbone_folder(backbone: Backbone) -> Path:
    """One with a linear embedding layer is of no use without its word model either."""
    if word_model := word_model_of(backbone):
        word_model_folder(word_model)
    advice = "set backbone.name to where it is now, or to another one and `tuwen run` again"
    return _folder(backbone, BACKBONE_SETTING, advice)


def word_model_of(backbone: Backbone) -> Backbone | None:
    if (file := fine_tuning_file(backbone)) and file.exists():
        from safetensors import safe_open

        with safe_open(file, "numpy") as weights:
            for name in {WORD_MODEL_RECORD}.intersection(weights.keys()):
                return Backbone.model_validate_json(weights.get_tensor(name).tobytes())
    return None


def received_folder(weights: Weights) -> Path:
    """Where this machine keeps them, if they came through a workspace."""
    return cache_folder("weights") / weights.identity


def files_of(weights: Weights) -> dict[str, Path]:
    """All that loading them needs, by their paths in `received_folder`. Without any fine-tuning."""
    if isinstance(weights, OcrWeights):
        parts = {"det": weights.det, "rec": weights.rec}
        return {f"{part}/{name}": parts[part] / name for part in parts for name in OCR_FILES}
    return {file.name: file for file in _encoder_files(backbone_folder(weights.pretrained))}


def is_at_hand(encoder: Backbone) -> bool:
    """Whether this machine has it where it was found, with no download."""
    with suppress(OSError, ValueError):
        if encoder.revision is None:
            return _identify(_encoder_files(Path(encoder.name))) == encoder.identity
        folder = _snapshot(encoder.name, encoder.revision, BACKBONE_FILES, offline=True)
        return any(file.suffix in (".safetensors", ".bin") for file in _encoder_files(folder))
    return False


def fine_tuning_folder(backbone: Backbone) -> Path | None:
    """All that this machine keeps of a fine-tuned backbone."""
    return cache_folder("fine-tuned") / backbone.fine_tuning if backbone.fine_tuning else None


def fine_tuning_file(backbone: Backbone) -> Path | None:
    """This machine's copy, which every process can load, wherever the workspace is."""
    folder = fine_tuning_folder(backbone)
    return folder / "weights.safetensors" if folder else None


def unpack_fine_tuning(backbone: Backbone, read: Callable[[], bytes]) -> None:
    if (file := fine_tuning_file(backbone)) and not file.exists():
        Store(str(file.parent)).put(file.name, read())


def audio_encoder_folder(encoder: Backbone) -> Path:
    advice = f"put it back, or set {AUDIO_SETTING} to another one and `tuwen run` again"
    return _folder(encoder, AUDIO_SETTING, advice)


def expert_folder(expert: Backbone, setting: str) -> Path:
    return _folder(expert, setting, f"check {setting}")


def word_model_folder(model: Backbone) -> Path:
    advice = f"put it back, or set {WORD_MODEL} to another one and `tuwen run` again"
    return _folder(model, WORD_MODEL, advice)


def _find(name: str, revision: str | None, setting: str) -> Backbone:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise ModelUnavailableError(f"{setting}: {folder} holds no config.json")
        identity = _identify(_encoder_files(folder))
        return Backbone(name=str(folder.resolve()), revision=None, identity=identity)
    commit = _encoder_from_hub(name, revision or PINNED_REVISIONS.get(name), setting).name
    return Backbone(name=name, revision=commit, identity=digest(name, commit))


def _encoder_files(folder: Path) -> list[Path]:
    return [file for names in BACKBONE_FILES + OLDER_WEIGHT_FILES for file in folder.glob(names)]


def _folder(encoder: Backbone, setting: str, advice: str) -> Path:
    if (received := received_folder(encoder)).exists():
        return received
    if encoder.revision:
        return _encoder_from_hub(encoder.name, encoder.revision, setting)
    folder = Path(encoder.name)
    if not is_at_hand(encoder):
        raise ModelUnavailableError(
            f"the {ROLES[setting]} in {folder} is gone or has changed since the model was "
            f"trained; {advice}"
        )
    return folder


def find_ocr_weights(settings: OcrSettings) -> OcrWeights | None:
    """None when OCR is switched off."""
    if not settings.enabled:
        return None
    try:
        det, rec = (
            settings.model_dir.expanduser().resolve() / part
            if settings.model_dir
            else _from_hub(OCR_REPOSITORY.format(part=part), None, OCR_FILES)
            for part in ("det", "rec")
        )
        files = [folder / name for folder in (det, rec) for name in OCR_FILES]
        if missing := [file for file in files if not file.is_file()]:
            raise ModelUnavailableError(f"{missing[0]} is missing")
    except ModelUnavailableError as error:
        raise ModelUnavailableError(
            f"no OCR weights: {error}.\nEither set HF_ENDPOINT to a mirror of the hub (and leave "
            "ocr.model_dir unset), or set ocr.model_dir to a folder that holds det/ and rec/, each "
            f"with {' and '.join(OCR_FILES)}. To go without OCR, set ocr.enabled=false."
        ) from None
    return OcrWeights(det, rec, _identify(files))


def _encoder_from_hub(name: str, revision: str | None, setting: str) -> Path:
    try:
        folder = _from_hub(name, revision, BACKBONE_FILES)
        if not any(folder.glob("*.safetensors")):
            _from_hub(name, folder.name, OLDER_WEIGHT_FILES)
    except ModelUnavailableError as error:
        raise ModelUnavailableError(
            f"no {ROLES[setting]}: it is not a folder, and {error}.\nCheck {setting}, set "
            f"HF_ENDPOINT to a mirror of the hub, or set {setting} to a folder that holds the "
            "model."
        ) from None
    return folder


def _from_hub(repository: str, revision: str | None, files: list[str]) -> Path:
    """What is already downloaded is used as it is, so later runs need no network."""
    with suppress(OSError, ValueError):
        return _snapshot(repository, revision, files, offline=True)
    try:
        with progress.bar(f"fetch {repository}"):
            return _snapshot(repository, revision, files, offline=False)
    except Exception as error:  # the hub's, the HTTP client's or the disk's
        cause = next((line for line in str(error).splitlines() if line), type(error).__name__)
        raise ModelUnavailableError(
            f"{repository} cannot be fetched from the hub ({cause.rstrip('.')})"
        ) from None


def _snapshot(repository: str, revision: str | None, files: list[str], offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            repository, revision=revision, allow_patterns=files, local_files_only=offline
        )
    )


def _identify(files: Iterable[Path]) -> str:
    return digest([(file.name, _checksum(file)) for file in sorted(files)])


def _checksum(file: Path) -> str:
    """Remembered while the file is untouched, since a backbone takes seconds to read."""
    stat = file.stat()
    memo = cache_folder("checksums") / digest(str(file.resolve()), stat.st_size, stat.st_ctime_ns)
    if not (memo.is_file() and (checksum := memo.read_text())):
        with file.open("rb") as stream:
            checksum = hashlib.file_digest(stream, "sha256").hexdigest()
        memo.write_text(checksum)
    return checksum
