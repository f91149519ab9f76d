"""Do once, before forking, the loading that takes most of a small command's time."""

import gc
import importlib
import logging
import os
import warnings
from contextlib import suppress

LIBRARIES = """
    torch._dynamo transformers.models.chinese_clip.modeling_chinese_clip
    transformers.models.auto.modeling_auto transformers.models.auto.tokenization_auto
    transformers.models.auto.image_processing_auto
    apache_beam.runners.dask.dask_runner distributed faiss pyarrow.parquet scipy.sparse typer
    flows.main flows.server modeling.step modeling.training pipelines.cluster pipelines.embed
    pipelines.prepare retrieval.step tuwen.display tuwen.export tuwen.searches tuwen.status
"""


def preload(backbone):
    gc.disable()
    # First, since the product switches the libraries' telemetry off as it loads.
    from tests.parts import make_tiny_backbone

    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        for name in LIBRARIES.split():
            with suppress(ImportError):  # a library that has moved only costs time
                importlib.import_module(name)
        # In a child, since torch's threads do not survive a fork.
        if not (child := os.fork()):
            try:
                make_tiny_backbone(backbone)
            finally:
                os._exit(0)
        _share_dictionary()
        _compile_weight_names()
        os.waitpid(child, 0)
    logging.disable(logging.NOTSET)
    gc.freeze()  # or each child's collector would copy every page
    gc.enable()


def _share_dictionary():
    import jieba

    loaded = jieba.Tokenizer()
    frequencies, total = loaded.gen_pfdict(loaded.get_dict_file())
    load = jieba.Tokenizer.initialize

    def initialize(self, dictionary=None):
        if dictionary or self.dictionary:
            load(self, dictionary)
        else:
            self.FREQ, self.total, self.initialized = frequencies, total, True

    jieba.Tokenizer.initialize = initialize


def _compile_weight_names():
    """A thousand patterns, which transformers compiles before it loads any model."""
    with suppress(ImportError):
        from transformers.conversion_mapping import get_checkpoint_conversion_mapping

        get_checkpoint_conversion_mapping("chinese_clip")
