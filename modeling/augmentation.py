"""Views of a text, an image or a sound: small random changes that keep what it shows or says."""

import re
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageEnhance

from corpus.digests import digest
from corpus.records import Text
from corpus.words import cut
from modeling.engine import Floats

VERSION = 1
EDITED_SHARE = 0.1
SPACE_BESIDE_CHINESE = re.compile(r" (?=[\u3000-\uffef])|(?<=[\u3000-\uffef]) ")

Synonyms = Sequence[Sequence[str]]
"""Groups of words that can stand for each other."""


def random_for(content_key: str, view: int) -> np.random.Generator:
    """The same for the same content, in whatever shard, order or process it is met."""
    return np.random.default_rng(list(digest(content_key, view).encode()))


def augment_text(text: Text, random: np.random.Generator, synonyms: Synonyms = ()) -> Text:
    return Text(*(_edit_words(_swap_synonyms(part, random, synonyms), random) for part in text))


def augment_image(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Rotated, cropped, recoloured, partly masked and noisy. Never mirrored: it may be writing."""
    image = image.convert("RGB").rotate(random.uniform(-10, 10), Image.Resampling.BILINEAR)
    image = image.crop(_box(image.size, random.uniform(0.75, 0.95, 2), random))
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = change(image).enhance(random.uniform(0.8, 1.2))
    image.paste((128, 128, 128), _box(image.size, random.uniform(0.05, 0.25, 2), random))
    noise = random.normal(0, random.uniform(0, 5), (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).round().clip(0, 255).astype(np.uint8))


def augment_sound(samples: Floats, random: np.random.Generator) -> Floats:
    """Up to a tenth faster or slower, 6 dB louder or softer, with noise 20 to 40 dB below it."""
    times = np.arange(0, len(samples), random.uniform(0.9, 1.1))
    sound = np.interp(times, np.arange(len(samples)), samples) * 2 ** random.uniform(-1, 1)
    noise = random.normal(0, sound.std() * 10 ** random.uniform(-2, -1), len(sound))
    return np.asarray((sound + noise).clip(-1, 1), np.float32)


def _swap_synonyms(text: str, random: np.random.Generator, synonyms: Synonyms) -> str:
    groups = {word: group for group in synonyms for word in group if word in text}
    if not groups:
        return text
    words = "|".join(map(re.escape, sorted(groups, key=len, reverse=True)))
    edge = "(?:(?<![A-Za-z])|(?![A-Za-z]))"  # anywhere but inside a Latin word
    return re.sub(f"{edge}(?:{words}){edge}", lambda m: str(random.choice(groups[m[0]])), text)


def _edit_words(text: str, random: np.random.Generator) -> str:
    """Each edit deletes a word, swaps it with the one before, or inserts a word of the text."""
    words = [word for word in cut(text) if word.strip()]
    if len(words) < 3:
        return text
    for edit in random.choice(["delete", "swap", "insert"], round(EDITED_SHARE * len(words)) or 1):
        at = int(random.integers(1, len(words)))
        if edit == "delete":
            del words[at]
        elif edit == "swap":
            words[at - 1], words[at] = words[at], words[at - 1]
        else:
            words.insert(at, words[random.integers(len(words))])
    return SPACE_BESIDE_CHINESE.sub("", " ".join(words))


def _box(
    size: tuple[int, int], shares: Sequence[float] | np.ndarray, random: np.random.Generator
) -> tuple[int, int, int, int]:
    width, height = (max(1, round(side * share)) for side, share in zip(size, shares, strict=True))
    left, top = (int(random.integers(room + 1)) for room in (size[0] - width, size[1] - height))
    return left, top, left + width, top + height
