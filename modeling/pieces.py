"""Tokenise a query without loading the vocabulary, which takes as long as the rest of a search.

BPE only ever forms pieces that occur in the text, so a tokenizer that has just those, and the
merges that make them, gives the same ids.
"""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

QUERY_CHARACTERS = 500
"""Past this many in all, the whole tokenizer is loaded."""
MIN_PIECES = 100_000
"""A smaller vocabulary loads quickly enough."""
SPLITS = {None, "Split", "Whitespace", "WhitespaceSplit"}
"""Pre-tokenizers that respell nothing."""


def store_pieces(tokenizer: Path, pieces: Path) -> None:
    """Unless it is of a kind for which this does not hold."""
    described = json.loads(tokenizer.read_bytes())
    model, split = described["model"], (described["pre_tokenizer"] or {}).get("type")
    is_marked = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if (
        model["type"] != "BPE"
        or is_marked
        or split not in SPLITS
        or len(model["vocab"]) < MIN_PIECES
    ):
        return
    vocabulary, merges = model["vocab"], defaultdict(list)
    for rank, (left, right) in enumerate(model["merges"]):
        merges[left + right].append((rank, left, right))
    always = {model["unk_token"], *(token["content"] for token in described["added_tokens"])}
    always.update(f"<0x{byte:02X}>" for byte in range(256))
    model |= {"vocab": {piece: vocabulary[piece] for piece in always & vocabulary.keys()}}
    outline = json.dumps(described | {"model": model | {"merges": []}})
    rows = ((piece, number, json.dumps(merges[piece])) for piece, number in vocabulary.items())
    with closing(sqlite3.connect(pieces)) as database, database:
        database.execute(
            "create table outline as select ?, ?", (outline, max(map(len, vocabulary)))
        )
        database.execute("create table pieces (piece text primary key, id, merges) without rowid")
        database.executemany("insert into pieces values (?, ?, ?)", rows)


def tokenizer_for(text: str, pieces: Path) -> Any:
    with closing(sqlite3.connect(f"{pieces.as_uri()}?immutable=1", uri=True)) as database:
        outline, longest = database.execute("select * from outline").fetchone()
        normaliser = Tokenizer.from_str(outline).normalizer
        text = normaliser.normalize_str(text) if normaliser else text
        stretches = {
            text[at : at + size] for at in range(len(text)) for size in range(1, longest + 1)
        }
        look_up = "select * from pieces where piece = ?"
        found = [row for one in stretches for row in database.execute(look_up, (one,))]
    described = json.loads(outline)
    described["model"]["vocab"] |= {piece: number for piece, number, _ in found}
    ranked = sorted(merge for _, _, merges in found for merge in json.loads(merges))
    described["model"]["merges"] = [pair for _, *pair in ranked]
    return Tokenizer.from_str(json.dumps(described))
