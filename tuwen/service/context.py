"""What the routes work with."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from tuwen.service.lanes import Answer, Lane
from tuwen.service.live import Edition, LiveIndex

MAX_WAITING_UPLOADS = 64  # each is held in memory
READS_AT_ONCE, DECODES_AT_ONCE, MAX_WAITING_READS = 8, 2, 4096


class Limits(NamedTuple):
    searches: int
    waiting: int
    upload_bytes: int
    upload_pixels: int


class Service:
    def __init__(self, live: LiveIndex, limits: Limits) -> None:
        self.live, self.limits = live, limits
        self.searches = Lane("searches", limits.searches, limits.waiting)
        # Reading an upload's writing takes as long as dozens of text searches.
        self.uploads = Lane("uploads", 1, min(limits.waiting, MAX_WAITING_UPLOADS))
        self.reads = Lane("reads", READS_AT_ONCE, MAX_WAITING_READS)
        # An original may take hundreds of megabytes to decode.
        self.decodes = Lane("previews", DECODES_AT_ONCE, MAX_WAITING_READS)
        self.lanes = (self.searches, self.uploads, self.reads, self.decodes)

    async def run(self, lane: Lane, work: Callable[[Edition], Answer]) -> Answer:
        """With the edition that is live when its turn comes."""
        with lane.place():
            return await lane.turn(lambda: self.live.use(work))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
