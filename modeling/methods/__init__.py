"""The training methods. Each is a file whose `METHOD` is a network with a loss.

A method is registered by adding its name to `TrainSettings.method`.
"""

from importlib import import_module

from corpus.settings import TrainSettings
from modeling.model import Model
from modeling.network import Network


def make_network(untrained: Model, settings: TrainSettings) -> Network:
    """For texts and media. `transition` is between images, and leaves texts to the adapter."""
    method = "adapter" if settings.method == "transition" else settings.method
    module = import_module(f"{__name__}.{method.replace('-', '_')}")
    network: Network = module.METHOD(untrained, settings)
    return network
