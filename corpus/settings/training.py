"""The section `train`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from corpus.settings.section import HOUR, Seconds, Section

Word = Annotated[str, Field(min_length=1)]


class TrainSettings(Section):
    method: Literal["adapter", "multiview", "soft-margin", "transition"] = "adapter"
    """`adapter`, `multiview` or `soft-margin` ([training](training.md)), or
    [`transition`](transition.md)."""
    epochs: int = Field(30, ge=0)
    """The most passes over the training pairs."""
    patience: int = Field(5, ge=1)
    """Epochs without a gain on validation before stopping."""
    batch_size: int = Field(256, ge=2)
    """Pairs in a batch."""
    learning_rate: float = Field(3e-4, gt=0)
    """The peak of the schedule."""
    hidden_size: int = Field(512, ge=1)
    """The width of each transfer module."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """In each transfer module."""
    seed: int = Field(0, ge=0)
    """Of everything random in training."""
    min_posts: int = Field(100, ge=2)
    """With fewer training posts that have pairs, only statistics are fitted."""
    max_posts: int = Field(100_000, ge=2)
    """A larger training split is sampled by id, since features are held in memory."""
    retrain_growth: float = Field(0.2, ge=0)
    """`run` trains again when the pairs have grown by this share."""
    checkpoint_interval: Seconds = 30
    """The time between checkpoints; 0 writes one after every batch. Changing it does not cause a
    new training."""
    processes: int | None = Field(None, ge=1, le=64)
    """Training processes, which share each batch. Changing it does not cause a new training. Unset:
    one for each GPU, or 1."""
    work_pool: str | None = None
    """The [Prefect work pool](cluster.md#the-gpu-machine) that fits models."""
    pool_wait: Seconds = HOUR
    """The time to wait while that pool has no worker or is paused, and for a worker to start the
    run."""
    start_from: str | None = None
    """The id of an [earlier model](training.md#starting-from-an-earlier-model) in the workspace, or
    its first characters."""
    transfer: bool = True
    """False leaves the transfer modules as they start, and learns only the score's weights."""
    writing_weight: float | None = Field(None, ge=0)
    """Fixes the weight of the OCR vectors in [the score](ranking.md#the-score); 0 switches them
    off. Unset: learned, from 0.03."""
    lexical_weight: float | None = Field(None, ge=0)
    """The same for the OCR words. Unset: learned, from 1.5; for videos, 0.3."""
    corrections: bool = True
    """False scores by plain cosines: no centring, dimming, borrowing, hubness or neutral value."""
    fine_tune: Literal["none", "embedding", "lora", "full"] = "none"
    """`embedding`, `lora` or `full`: [fine-tune the backbone](training.md#fine-tuning-the-backbone)
    first."""
    fine_tune_on: Literal["pairs", "texts", "images"] = "pairs"
    """`pairs`: a text with an image or video; or `texts` or `images`: two of one post, which
    changes only their encoder."""
    word_model: str = Field("google-bert/bert-base-multilingual-cased", min_length=1)
    """`embedding`: the frozen BERT-type model that gives each word a feature, by hub name or
    folder."""
    fine_tune_epochs: int = Field(5, ge=1)
    """The most epochs of fine-tuning."""
    fine_tune_rate: float | None = Field(None, gt=0)
    """The backbone's peak learning rate. Unset: 0.0001 for `embedding`, 0.0003 for `lora`, 0.00001
    for `full`."""
    lora_rank: int = Field(8, ge=1)
    """`lora`: the rank of each update."""
    chunk_size: int = Field(32, ge=1)
    """Images or 64-token windows that a process puts through the backbone at once. Changing it does
    not cause a new training."""
    views: int = Field(0, ge=0, le=16)
    """[Augmented views](training.md#views) of each training text, image and sound; each costs one
    more pass of the encoder."""
    synonyms: tuple[Annotated[tuple[Word, ...], Field(min_length=2)], ...] = ()
    """Groups of words that views swap for each other, such as `[["讲座", "报告会"]]`; in the file
    only."""
    weight_text: float = Field(1.0, ge=0)
    """`multiview`: w₁, of the loss between two views of a text."""
    weight_media: float = Field(1.0, ge=0)
    """`multiview`: w₂, between two views of an image, a video or a sound."""
    weight_text_to_media: float = Field(1.0, ge=0)
    """`multiview`: w₃, from texts to media."""
    weight_media_to_text: float = Field(1.0, ge=0)
    """`multiview`: w₄, from media to texts."""
    margin: float = Field(0.05, ge=0)
    """`soft-margin`: m, the hard margin and the mean of the soft ones."""
    margin_spread: float = Field(0.025, ge=0)
    """`soft-margin`: σ, the soft margins' standard deviation; 0 leaves the hard margin alone."""
    hardest_after: int = Field(2, ge=0)
    """`soft-margin`: epochs on all negatives before only the hardest counts."""
    text_expert: str | None = None
    """`soft-margin`: a frozen sentence model, by hub name or folder. Unset: the backbone's
    features."""
    image_expert: str | None = None
    """`soft-margin`: a frozen image model, for images and frames. Unset: the backbone's
    features."""
    extractor: Literal["scratch", "backbone"] = "scratch"
    """`transition`: `scratch`, a network that reads every band, or `backbone`."""
    input_size: int = Field(64, ge=32, le=512)
    """`transition`: the side in pixels at which that network reads an image."""
    symmetry: Literal["none", "mirror", "overhead"] = "mirror"
    """`transition`: `mirror` trains that network on images mirrored left to right; `overhead` also
    turns them by right angles; or `none`."""
    margin_across: float = Field(0.3, ge=0)
    """`transition`: ρ₁, of the triplets between the modalities."""
    margin_within: float = Field(0.3, ge=0)
    """`transition`: ρ₂, of those inside each."""
    max_condition: float = Field(10, gt=1, le=1000)
    """`transition`: W's largest singular value over its smallest, at most."""
    common_space: bool = False
    """`transition`: true keeps W the identity and shares the classifier."""

    @model_validator(mode="after")
    def _suits_the_method(self) -> Self:
        if self.method == "transition" and (self.fine_tune != "none" or self.start_from):
            raise ValueError('method = "transition" takes neither fine_tune nor start_from')
        return self

    @model_validator(mode="after")
    def _has_something_to_fine_tune(self) -> Self:
        if self.fine_tune_on != "pairs" and self.fine_tune not in ("lora", "full"):
            raise ValueError(
                f'fine_tune_on = "{self.fine_tune_on}" needs fine_tune = "lora" or "full"'
            )
        return self

    @property
    def shaping(self) -> dict[str, object]:
        """Those that have a say in the model's weights."""
        where = {"processes", "chunk_size", "work_pool", "pool_wait"}
        return self.model_dump(exclude={"retrain_growth", "checkpoint_interval", *where})
