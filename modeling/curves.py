"""How a training went, and the same as a file that TensorBoard reads."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

CURVES = "curves.tfevents"
MAX_POINTS = 1000


class Curves(NamedTuple):
    loss: Sequence[float] = ()
    """Of each batch."""
    mean_recall: Sequence[float] = ()
    mean_map: Sequence[float] = ()
    """Both on validation, after each epoch from 0."""


def to_events(trainings: Mapping[str, Curves]) -> bytes:
    """With no clock times, so that equal trainings are equal bytes. Long curves are averaged."""
    # Its writers want a local folder and stamp the time, so only its encoding is used.
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c
    from tensorboardX.summary import scalar

    events = [Event(file_version="brain.Event:2")]
    for name, curves in trainings.items():
        tagged = {"loss_by_batch": curves.loss, "validation_recall_by_epoch": curves.mean_recall}
        tagged["validation_map_by_epoch"] = curves.mean_map
        for tag, values in tagged.items():
            span = len(values) // MAX_POINTS + 1
            events += (
                Event(step=at, summary=scalar(f"{name}/{tag}", np.mean(values[at : at + span])))
                for at in range(0, len(values), span)
            )
    records = (event.SerializeToString() for event in events)
    return b"".join(
        part + struct.pack("<I", masked_crc32c(part))
        for record in records
        for part in (struct.pack("<Q", len(record)), record)
    )
