"""What a search may find in one segment: the links that pass its filters and are of its kind."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modeling.engine import Ints
from modeling.transition import Space, kind_in
from retrieval.gallery import Gallery
from retrieval.request import Filters
from retrieval.segment import ABSENT, Segment, marked


@dataclass(frozen=True)
class Part:
    gallery: Gallery
    space: Space
    """That of the query which it is compared with."""
    rows: Ints
    """For each link; ABSENT where it has none in this gallery."""
    admitted: NDArray[np.bool_]


@dataclass(frozen=True)
class Scope:
    segment: Segment
    links: Ints
    texts: Part | None
    media: list[Part]
    finds_media: bool

    @classmethod
    def of(
        cls,
        segment: Segment,
        spaces: Collection[Space],
        filters: Filters,
        without: Ints | None = None,
    ) -> "Scope":
        """`spaces` are those that the query has a form for. Texts share that of images."""
        admitted = filters.admits(segment.posts)
        if without is not None:
            admitted[without] = False
        posts, texts, media = segment.links[:, admitted[segment.links[0]]]
        counted = {
            space: (rows.start <= media) & (media < rows.stop)
            for space, rows in segment.rows.items()
            if space in spaces and filters.kind in (None, kind_in(space))
        }
        has_media = np.logical_or.reduce([np.zeros(len(posts), bool), *counted.values()])
        kept = has_media | ((texts != ABSENT) & ("image" in spaces and not filters.kind))

        def part(gallery: Gallery, space: Space, rows: Ints) -> Part:
            return Part(gallery, space, rows[kept], marked(rows[kept], len(gallery)))

        return cls(
            segment,
            np.stack([posts, texts, np.where(has_media, media, ABSENT)])[:, kept],
            part(segment.texts, "image", texts) if "image" in spaces else None,
            [
                part(segment.galleries[s], s, np.where(own, media - segment.rows[s].start, ABSENT))
                for s, own in counted.items()
            ],
            finds_media=filters.kind is not None,
        )

    @property
    def parts(self) -> list[Part]:
        return [*self.media, self.texts] if self.texts else self.media

    @property
    def media_leads(self) -> bool:
        """Whether a link's media gives its score, and its text only the context."""
        return self.finds_media or not self.texts

    @property
    def targets(self) -> Ints:
        """For each link, the number of what it would find."""
        return np.asarray(self.links[2 if self.finds_media else 0])
