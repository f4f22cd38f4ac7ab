"""A vision encoder, and the tokens that each family's processor makes of an image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

QWEN_MOST_TOKENS = 16_384
QWEN2_VIDEO_PAIRS = 7  # a video is profiled at 14 frames of the largest size, merged in pairs
GEMMA3_TOKENS = 256
GEMMA4_TOKENS, GEMMA4_POOLING, GEMMA4_VIDEO_TOKENS = 280, 3, 2496
LLAMA4_MOST_TILES = 16
PIXTRAL_LONGEST_SIDE = 1540
MARKERS = 2  # one before an image and one after it


class Encoded(NamedTuple):
    """What one image becomes."""

    tokens: int  # in the prompt, with the markers around and between its embeddings
    tiles: int  # which the encoder attends over separately
    tile_patches: int

    @property
    def patches(self) -> int:
        return self.tiles * self.tile_patches


class Images(NamedTuple):
    """Those of one request."""

    number: float
    each: Encoded

    @property
    def tokens(self) -> float:
        return self.number * self.each.tokens


NO_IMAGES = Images(0, Encoded(0, 0, 0))


@dataclass(frozen=True)
class Vision:
    processor: str  # one of `PROCESSORS`
    layers: int
    width: int
    inner: int
    gated: bool
    patch_size: int
    merge: int  # patches along each side of one token
    tile_size: int  # pixels, where images are resized to a fixed square
    global_layers: int  # those that attend over the whole tile, not over a small window

    def encode(self, width: int, height: int) -> Encoded:
        return PROCESSORS[self.processor](self, width, height)

    def largest_item(self, context: int) -> Encoded:
        """The image or video of the most patches that a request of `context` tokens can hold."""
        image = self.encode(1 << 14, 1 << 14)
        if self.processor == "gemma4":
            frames = GEMMA4_VIDEO_TOKENS // image.tokens
            return image._replace(tokens=GEMMA4_VIDEO_TOKENS, tiles=frames)
        pairs = min(context // image.tokens, QWEN2_VIDEO_PAIRS) if self.processor == "qwen2" else 1
        return image._replace(tokens=image.tokens * pairs, tiles=pairs) if pairs > 1 else image

    @property
    def patch_flops(self) -> int:
        """Those of the layers' matrices, for one patch."""
        return 2 * self.layers * self.width * (4 * self.width + (2 + self.gated) * self.inner)

    def attention_flops(self, image: Encoded) -> int:
        return 4 * self.global_layers * self.width * image.patches * image.tile_patches


def _qwen(vision: Vision, width: int, height: int, least: int) -> Encoded:
    """Each side is rounded to whole cells, and the area is kept within the checkpoint's limits."""
    cell, sides = vision.patch_size * vision.merge, (width, height)
    cells = math.prod(round(side / cell) for side in sides)
    if cells > QWEN_MOST_TOKENS:
        shrink = math.sqrt(width * height / (QWEN_MOST_TOKENS * cell**2))
        cells = math.prod(max(math.floor(side / shrink / cell), 1) for side in sides)
    elif cells < least:
        grow = math.sqrt(least * cell**2 / (width * height))
        cells = math.prod(math.ceil(side * grow / cell) for side in sides)
    return Encoded(cells + MARKERS, 1, cells * vision.merge**2)


def _gemma3(vision: Vision, width: int, height: int) -> Encoded:
    return Encoded(GEMMA3_TOKENS + MARKERS, 1, (vision.tile_size // vision.patch_size) ** 2)


def _gemma4(vision: Vision, width: int, height: int) -> Encoded:
    """Every image is scaled to the same area, and each side is rounded down to whole cells."""
    cell = vision.patch_size * GEMMA4_POOLING
    scale = math.sqrt(GEMMA4_TOKENS * cell**2 / (width * height))
    sides = (max(math.floor(side * scale / cell), 1) for side in (width, height))
    cells = min(math.prod(sides), GEMMA4_TOKENS)
    return Encoded(cells + MARKERS, 1, cells * GEMMA4_POOLING**2)


def _llama4(vision: Vision, width: int, height: int) -> Encoded:
    """The grid of tiles that enlarges the image least, or else shrinks it least; a thumbnail."""
    counts, size = range(1, LLAMA4_MOST_TILES + 1), vision.tile_size
    grids = [
        (min(across * size / width, down * size / height), across * down)
        for across, down in product(counts, counts)
        if across * down <= LLAMA4_MOST_TILES
    ]
    holding = [grid for grid in grids if grid[0] >= 1]
    _, tiles = min(holding) if holding else min((-scale, tiles) for scale, tiles in grids)
    tiles += tiles > 1
    patches = (size // vision.patch_size) ** 2
    return Encoded(tiles * (patches // vision.merge**2 + 1) + MARKERS, tiles, patches)


def _pixtral(vision: Vision, width: int, height: int) -> Encoded:
    """A marker ends each row of cells."""
    cell = vision.patch_size * vision.merge
    shrink = max(width / PIXTRAL_LONGEST_SIDE, height / PIXTRAL_LONGEST_SIDE, 1)
    across, down = (math.ceil(max(side / shrink // 1, 1) / cell) for side in (width, height))
    return Encoded((across + 1) * down, 1, across * down * vision.merge**2)


PROCESSORS: dict[str, Callable[[Vision, int, int], Encoded]] = {
    "qwen2": lambda vision, width, height: _qwen(vision, width, height, least=4),
    "qwen3": lambda vision, width, height: _qwen(vision, width, height, least=64),
    "gemma3": _gemma3,
    "gemma4": _gemma4,
    "llama4": _llama4,
    "pixtral": _pixtral,
}
