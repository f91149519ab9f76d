"""One writer at a time, with no clean-up needed after a writer dies.

A writer puts a claim and then looks for others. Should a stalled writer's lease lapse, what keeps
the workspace sound is that two writers cannot both put the same snapshot.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from corpus import progress
from corpus.claims import SECONDS, Claim, Holding, claim_path, living_claims
from corpus.errors import BusyError
from corpus.store import Store

LEASES = "leases"
ATTEMPTS = 3


@contextmanager
def lease(store: Store, wait: float = 0, seconds: float = SECONDS) -> Iterator[str]:
    """Gives the holder's name."""
    deadline = time.monotonic() + wait
    first_seen: dict[str, int] = {}
    for attempt in count(1):
        with Holding(store, LEASES, seconds=seconds) as holding:
            if (rival := _find_rival(store, holding.owner)) is None:
                yield holding.owner
                return
        # One on another machine may be dead. It either renews its claim soon, or lets it lapse.
        has_renewed = rival.renewals > first_seen.setdefault(rival.owner, rival.renewals)
        if attempt >= ATTEMPTS and time.monotonic() >= deadline and (rival.is_here or has_renewed):
            raise BusyError(
                f"{store.location} is being written by {rival}; try again when it has finished, "
                "or queue behind it with --wait 2h"
            )
        if attempt == ATTEMPTS:
            progress.note(f"waiting for {rival}, which is writing {store.location}")
        # Two writers that started together both step back, each for its own time.
        time.sleep(random.uniform(0, 0.2 if attempt < ATTEMPTS else 2))


def holds_lease(store: Store, owner: str) -> bool:
    """However long ago it was renewed: a writer that takes over deletes the claim first."""
    return store.exists(claim_path(LEASES, owner))


def _find_rival(store: Store, owner: str) -> Claim | None:
    claims = living_claims(store, LEASES, ends_others=True, own=owner)
    rivals = (claim for claim in claims if claim.owner != owner)
    return max(rivals, key=lambda claim: claim.renewals, default=None)
