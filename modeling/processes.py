"""Start the other processes of a training. They follow this one's steps and end when it does."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import torch
from torch import distributed

from corpus.child import end_with_parent, receive, send_to, start_child
from corpus.errors import InputError, TuwenError
from corpus.machine import cores, scratch_folder

Job = Callable[[torch.device], object]
READY = b"ready\n"


def process_count(wanted: int | None, device: torch.device) -> int:
    if device.type != "cuda":
        return wanted or 1
    gpus = torch.cuda.device_count()
    if wanted and wanted > gpus:
        raise InputError(f"train.processes is {wanted}, but each needs a GPU and there are {gpus}")
    return wanted or gpus


@contextmanager
def followed(job: Job, count: int, device: torch.device) -> Iterator[None]:
    """This process is the first of `count`; the others run `job`, which must keep step with it."""
    torch.set_num_threads(max(1, cores() // count))
    if count == 1:
        yield
        return
    with ExitStack() as stack:
        meeting = stack.enter_context(scratch_folder()) / "rendezvous"
        followers = [stack.enter_context(start_child(__name__)) for _ in range(1, count)]
        for follower in followers:
            stack.callback(follower.kill)
        for rank, follower in enumerate(followers, 1):
            assert follower.stdout
            send_to(follower, (job, meeting, rank, count, device.type))
            # The rendezvous would wait half an hour for a process that has died.
            if READY not in follower.stdout:
                raise _died()
        _join(meeting, 0, count, device.type)
        stack.callback(distributed.destroy_process_group)
        for follower in followers:
            stack.callback(follower.kill)  # first, or it would report the broken connection
        try:
            yield
        except RuntimeError as error:
            for follower in followers:
                with suppress(subprocess.TimeoutExpired):
                    follower.wait(1)
                    raise _died() from error
            raise


def _died() -> TuwenError:
    return TuwenError("a training process died; run the command again to go on from a checkpoint")


def _join(meeting: Path, rank: int, count: int, device_type: str) -> None:
    """They meet in a file and talk over loopback, so nothing listens to the network."""
    loopback = next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(address.address == "127.0.0.1" for address in addresses)
    )
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback
    if device_type == "cuda":
        torch.cuda.set_device(rank)
    backend = "nccl" if device_type == "cuda" else "gloo"
    distributed.init_process_group(backend, f"file://{meeting}", rank=rank, world_size=count)


def _follow() -> None:
    job, meeting, rank, count, device_type = receive()
    watch = end_with_parent()
    torch.set_num_threads(max(1, cores() // count))
    os.write(sys.stdout.fileno(), b"\n" + READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe any longer
    _join(meeting, rank, count, device_type)
    job(torch.device(device_type))
    watch.join()


if __name__ == "__main__":
    _follow()
