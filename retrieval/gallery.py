"""One modality of a segment: its faiss and lexical indexes, which also hold what is scored."""

from typing import Any, Literal

import faiss
import numpy as np

from corpus.parquet import read_parquet, to_parquet
from corpus.units import Unit
from modeling import terms
from modeling.engine import Floats, Ints
from modeling.items import Items
from modeling.transition import Space
from retrieval.lexical import LexicalIndex

Modality = Literal["text"] | Space


def gallery_files(name: Modality, items: Items) -> dict[str, bytes]:
    files = {
        f"{name}.parquet": to_parquet(items.to_table().select(["terms", "weights", "hubness"])),
        f"{name}_terms.safetensors": LexicalIndex.build(items.terms).to_bytes(),
        f"{name}_vectors.faiss": _build_faiss(items.vectors),
    }
    if items.writing is not None and (name == "image" or items.has_terms.any()):
        files[f"{name}_writing.faiss"] = _build_faiss(items.writing)
    return files


class Gallery:
    def __init__(self, segment: Unit, modality: Modality) -> None:
        self._modality = modality
        table = read_parquet(segment, f"{modality}.parquet")
        self._terms = terms.from_lists(table["terms"], table["weights"])
        self._hubness = table["hubness"].to_numpy()
        postings = segment.read(f"{modality}_terms.safetensors")
        self._lexical = LexicalIndex.from_bytes(postings, len(table))
        self._vectors = _open_faiss(segment.read(f"{modality}_vectors.faiss"))
        self._writing = None
        if (writing := f"{modality}_writing.faiss") in segment.manifest.files:
            self._writing = _open_faiss(segment.read(writing))

    def propose(self, query: Items, among: Ints, depth: int) -> Ints:
        """Those of some rows that are among the best for one query on any one signal."""
        admitted = np.zeros(self._vectors.ntotal, bool)
        admitted[among] = True
        if admitted.sum() <= depth:
            return among
        searches = [(self._vectors, query.vectors)]
        if self._writing is not None and query.writing is None:
            searches.append((self._writing, query.vectors))
        if self._modality == "text" and query.writing is not None and query.has_terms[0]:
            searches.append((self._vectors, query.writing))
        bitmap = np.packbits(admitted, bitorder="little")
        only = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))
        nearest = [index.search(vector, depth, params=only)[1][0] for index, vector in searches]
        rows = np.concatenate([*nearest, self._lexical.best(query.terms, admitted, depth)])
        return np.asarray(rows[rows >= 0])  # faiss pads with -1

    def items(self, rows: Ints) -> Items:
        vectors = self._vectors.reconstruct_batch(rows)
        writing = None if self._modality == "text" else np.zeros_like(vectors)
        if self._writing is not None:
            writing = self._writing.reconstruct_batch(rows)
        return Items(vectors, self._terms[rows], self._hubness[rows], writing)


def _build_faiss(vectors: Floats) -> bytes:
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return bytes(faiss.serialize_index(index))


def _open_faiss(data: bytes) -> Any:
    return faiss.deserialize_index(np.frombuffer(data, np.uint8))
