"""Which images show personal numbers, and what becomes of each."""

from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import Field

from corpus.records import Document
from corpus.settings import PrivacySettings

Treatment = Literal["held", "masked", "plain"]
"""An image is held out, or let in with its OCR text masked or plain."""


class Screening(Document):
    settings: PrivacySettings = PrivacySettings()
    """As they were at the last `prepare`."""
    found: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The kinds of number, by the image's SHA-256. It outlives a change of OCR, or its end."""
    homes: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Which of those images each prepared batch has, if any."""
    released: frozenset[str] = frozenset()

    @property
    def held(self) -> set[str]:
        return self.found.keys() - self.released if self.settings.hold_images else set()

    @property
    def admitted(self) -> dict[str, Treatment]:
        return self._treatments(sorted(self.found.keys() - self.held))

    def treatments_in(self, batch: str) -> dict[str, Treatment]:
        return self._treatments(self.homes.get(batch, ()))

    def extended(
        self,
        found: Mapping[str, tuple[str, ...]],
        images: Mapping[str, Iterable[str]],
        prepared: Iterable[str],
    ) -> "Screening":
        """With what was found among some batches' images."""
        known = self.found | dict(found)
        homes = self.homes | {
            batch: tuple(key for key in keys if key in known) for batch, keys in images.items()
        }
        homes = {batch: homes[batch] for batch in prepared if homes.get(batch)}
        return self.model_copy(update={"found": known, "homes": homes})

    def _treatments(self, images: Iterable[str]) -> dict[str, Treatment]:
        let_in: Treatment = "masked" if self.settings.mask else "plain"
        holds = self.settings.hold_images
        return {key: "held" if holds and key not in self.released else let_in for key in images}
