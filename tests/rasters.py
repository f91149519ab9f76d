"""Tiles of made-up sensors, whose classes differ in their levels."""

import io

import numpy as np
import tifffile


def tiff(values, **options):
    tifffile.imwrite(sink := io.BytesIO(), values, **options)
    return sink.getvalue()


def tile(label, seed, bands, dtype="uint16", side=32):
    levels = np.random.default_rng([label, bands]).uniform(-300, 300, (bands, 1, 1)) + 1000 * label
    values = (
        5000 + levels + np.random.default_rng([seed, bands]).normal(0, 100, (bands, side, side))
    )
    return tiff(values.astype(dtype).squeeze(), photometric="minisblack")
