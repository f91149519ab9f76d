import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import get_args

import psutil
import pytest
import torch

from corpus.errors import TuwenError
from corpus.settings import TrainSettings
from modeling.batching import Batches
from modeling.learner import Candidate, Learner
from modeling.metrics import measure
from modeling.model import Model
from modeling.processes import followed
from tests.modeling.features import make_pairs, with_frames
from tests.modeling.test_resume import SETTINGS, train, train_until
from tests.parts import wait_until

CPU = torch.device("cpu")
ROOT = Path(__file__).parents[2]
METHODS = get_args(TrainSettings.model_fields["method"].annotation)
TWO = SETTINGS.model_copy(update={"processes": 2})


@pytest.fixture(autouse=True)
def followers_find_the_tests(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def followers():
    children = psutil.Process().children()
    return [c for c in children if c.status() == "zombie" or "modeling.processes" in c.cmdline()]


def one_step_of_each_method(device):
    """On batches that do not divide evenly."""
    results = {}
    for method, size in product(METHODS, (3, 33)):
        pairs = make_pairs(size) if size > 3 else with_frames(make_pairs(size))
        settings = TrainSettings(method=method, dropout=0, hidden_size=8)
        untrained = Model.fit(pairs.texts, pairs.images)
        learner = Learner(Candidate(0, untrained, measure(untrained, pairs)), settings, device)
        network = learner.network
        for parameter in network.parameters():  # at the start, most gradients are zero
            parameter.data += 0.2 * torch.randn_like(parameter)
        loss = learner.descend(Batches(pairs, untrained, settings))
        gradients = {name: p.grad for name, p in network.named_parameters()}
        statistics = {name: b for name, b in network.named_buffers() if "running" in name}
        results[method, size] = (loss, gradients, statistics)
    return results


def test_several_processes_give_the_loss_and_gradients_of_one_with_the_whole_batch():
    """Of four, one has no row of the smaller batch."""
    alone = one_step_of_each_method(CPU)
    with followed(one_step_of_each_method, 4, CPU):
        together = one_step_of_each_method(CPU)
        sockets = [s for process in followers() for s in process.net_connections()]
    torch.testing.assert_close(together, alone, rtol=1e-3, atol=1e-4)
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}


def test_two_processes_stop_early_and_resume_exactly(tmp_path):
    before = followers()
    watcher, expected = train(tmp_path / "undisturbed", TWO)
    assert 6 < watcher.batches < TWO.epochs * 4
    train_until(6, tmp_path, TWO)
    assert train(tmp_path, TWO)[1] == expected
    assert followers() == before


def test_the_death_of_another_process_stops_training_with_advice(tmp_path):
    before = followers()

    def kill():
        next(process for process in followers() if process not in before).kill()

    with pytest.raises(TuwenError, match="a training process died"):
        train(tmp_path, TWO, stop_after=2, stop=kill)


def test_the_other_processes_end_when_the_first_is_killed():
    script = "import os, psutil, torch; from modeling.processes import followed\n"
    script += "with followed(repr, 2, torch.device('cpu')):\n"
    script += "    print(psutil.Process().children()[0].pid, flush=True); os.kill(os.getpid(), 9)"
    follower = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE).stdout)

    def has_ended():
        try:
            return psutil.Process(follower).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended)
