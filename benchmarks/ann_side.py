"""One side of `benchmarks.ann`. It is a script, since autofaiss needs an environment of its own."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

K, RECALL = 10, 0.95
FILES_PER_SEGMENT = 66
Search = Callable[[np.ndarray, int], np.ndarray]
"""The best K rows for one query, at some effort."""


def build_tuwen(folder: Path) -> None:
    import pyarrow as pa

    from corpus.mapping import to_arrow
    from corpus.workspace import Workspace
    from retrieval.neighbours import build_neighbours
    from retrieval.vectors import vector_columns

    workspace, files = Workspace(str(folder / "tuwen")), sorted((folder / "vectors").iterdir())
    for start in range(0, len(files), FILES_PER_SEGMENT):
        own = map(np.load, files[start : start + FILES_PER_SEGMENT])
        table = pa.concat_tables(pa.table(vector_columns("vector", one, True)) for one in own)
        workspace.segments.commit(f"{start:05}", {"image.arrow": to_arrow(table)})
    workspace.covers.commit("all", {"lists": build_neighbours(stored_vectors(workspace))})


def stored_vectors(workspace):
    from corpus.mapping import map_arrow
    from retrieval.vectors import Vectors

    units = (workspace.segments[name] for name in sorted(workspace.segments.committed()))
    return [Vectors(map_arrow(unit, "image.arrow"), "vector") for unit in units]


def open_tuwen(folder: Path) -> Search:
    from corpus.mapping import map_file
    from corpus.workspace import Workspace
    from retrieval.neighbours import Neighbours

    workspace = Workspace(str(folder / "tuwen"))
    parts = stored_vectors(workspace)
    starts = np.cumsum([0, *map(len, parts)])
    neighbours = Neighbours(map_file(workspace.covers["all"], "lists"))

    def search(query: np.ndarray, effort: int) -> np.ndarray:
        rows = np.sort(neighbours.nearest(query, effort, 2 * effort)[0])
        edges = rows.searchsorted(starts)
        products = [
            part.products(query, rows[first:last] - start)[0]
            for part, start, first, last in zip(parts, starts, edges, edges[1:], strict=False)
        ]
        return rows[np.concatenate(products).argsort()[-K:]]

    return search


def build_autofaiss(folder: Path) -> None:
    from autofaiss import build_index

    build_index(str(folder / "vectors"), str(folder / "peer.index"), str(folder / "peer.json"))


def open_autofaiss(folder: Path) -> Search:
    import faiss

    index = faiss.read_index(str(folder / "peer.index"))  # it chooses HNSW at these sizes

    def search(query: np.ndarray, effort: int) -> np.ndarray:
        index.hnsw.efSearch = effort
        return index.search(query, K)[1][0]

    return search


def time_rounds(search: Search, folder: Path) -> None:
    """At the least effort that reaches the recall, a query at a time; a round for each line."""
    data = np.load(folder / "queries.npz")
    queries, truth = data["queries"][:, None], data["truth"]

    def run(effort: int) -> dict[str, float]:
        start = time.perf_counter()
        found = [search(query, effort) for query in queries]
        rate = len(queries) / (time.perf_counter() - start)
        recall = sum(map(len, map(np.intersect1d, found, truth))) / truth.size
        return {"effort": effort, "recall": recall, "queries/s": round(rate)}

    effort = next(effort for effort in range(12, 2048, 4) if run(effort)["recall"] >= RECALL)
    for _ in sys.stdin:
        report(run(effort))


def report(figures: dict[str, float]) -> None:
    # Unlike getrusage, this is not inherited from the parent. Mapped pages count.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps(figures | {"peak MB": int(peak) >> 10}), flush=True)


def main(side: str, task: str, folder: str) -> None:
    build, open_index = {
        "tuwen": (build_tuwen, open_tuwen),
        "autofaiss": (build_autofaiss, open_autofaiss),
    }[side]
    start = time.perf_counter()
    if task == "build":
        build(Path(folder))
        report({"seconds": round(time.perf_counter() - start, 1)})
    else:
        time_rounds(open_index(Path(folder)), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
