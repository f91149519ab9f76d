"""Have a cluster build an index's segments."""

from collections.abc import Sequence
from dataclasses import dataclass

from corpus.settings import BeamSettings
from corpus.units import Units
from pipelines.runner import Runner
from pipelines.tasks import Task
from retrieval.step import BuildSegment, build_here


@dataclass(frozen=True)
class SegmentTask(Task):
    segment: BuildSegment

    @property
    def target(self) -> tuple[Units, str]:
        return self.segment.target

    def run(self, threads: int) -> None:
        self.segment.run()


def build_segments(runner: Runner, beam: BeamSettings, segments: Sequence[BuildSegment]) -> None:
    """A full one takes gigabytes, so a single machine builds them in turn."""
    if beam.is_remote and len(segments) > 1:
        runner.run("index: segments", list(map(SegmentTask, segments)))
    else:
        build_here(segments)
