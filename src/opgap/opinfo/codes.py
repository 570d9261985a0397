"""These operators count or pack small integers: TfIdfVectorizer, Pack and Unpack."""

from collections import Counter
from itertools import pairwise, product
from typing import Any

import numpy as np

from opgap.opinfo.core import oracle
from opgap.opinfo.core.hard_draws import AXES, FEW_SHAPES, HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, make_sample
from opgap.opinfo.core.tolerance import Accuracy
from opgap.opinfo.core.values import Array, int64s, type_number


@hard_sweep(
    shape=((1,), (12,), (1, 9), (3, 17)),
    grams=((1, 1), (1, 3), (2, 2), (2, 3), (3, 3)),
    max_skip_count=(0, 1, 4),
    mode=("TF", "IDF", "TFIDF"),
    has_weights=(False, True),
)
def _grams_sweep(
    draw: HardDraw, shape: tuple[int, ...], grams: tuple[int, int], has_weights: bool, **attributes: Any
) -> Sample:
    """The pool has some of the n-grams of three tokens. In 64 bits, two of those differ only in their high half."""
    tokens = [1, 2, 2**32 + 1 if draw.element() == "int64" else 7]
    pools = [[gram for gram in product(tokens, repeat=n) if draw.integer(0, 2)] or [(1,) * n] for n in (1, 2, 3)]
    flat, count = [[token for gram in pool for token in gram] for pool in pools], sum(map(len, pools))
    x, pool = int64s(draw.rng.choice([*tokens, 9], shape)), [token for each in flat for token in each]
    if draw.element() == "string":
        x, attributes["pool_strings"] = x.astype(str).astype(object), list(map(str, pool))
    else:
        x, attributes["pool_int64s"] = x.astype(draw.element()), pool
    places = draw.shuffled(range(count))
    weights = [draw.integer(1, 8) / 4 for _ in places] if has_weights else None
    starts = [0, len(flat[0]), len(flat[0]) + len(flat[1])]
    attributes |= {"min_gram_length": grams[0], "max_gram_length": grams[1], "weights": weights}
    return draw.node(x, ngram_counts=starts, ngram_indexes=places, **attributes)


def _count_grams(sample: Sample) -> list[Array]:
    """ONNX's reference fails on some modes without weights."""
    x, settings = sample.operands[0], sample.settings
    pool, starts, places = (
        settings["pool_strings"] or settings["pool_int64s"],
        settings["ngram_counts"],
        settings["ngram_indexes"],
    )
    parts = enumerate(pairwise([*starts, len(pool)]), 1)
    grams = [tuple(pool[at : at + n]) for n, (start, end) in parts for at in range(start, end, n)]
    y = np.zeros((*x.shape[:-1], max(places) + 1))
    for row, tokens in zip(np.atleast_2d(y), np.atleast_2d(x).tolist(), strict=True):
        found = Counter(
            tuple(tokens[start : start + n * step : step])
            for n in range(settings["min_gram_length"], settings["max_gram_length"] + 1)
            for step in range(1, 2 if n == 1 else settings["max_skip_count"] + 2)
            for start in range(len(tokens) - (n - 1) * step)
        )
        counts = np.array([found[gram] for gram in grams])
        weighted = (counts.clip(max=1) if settings["mode"] == "IDF" else counts) * (settings["weights"] or 1)
        row[places] = counts if settings["mode"] == "TF" else weighted
    return [y]


@hard_sweep(shape=FEW_SHAPES, axis=(*AXES, None), code=(1, 3, 4, 5, 8, (3, 5), (6, 3), (256, 7)))
def _packing_sweep(draw: HardDraw, shape: str, axis: str | None, code: int | tuple[int, int]) -> Sample:
    """A code is a number of bits, or a radix and a group's size. Unpack gets what Pack makes."""
    lengths, along = draw.along(shape, axis or "last")
    attributes: dict[str, Any] = {"bits": code} if isinstance(code, int) else {"radix": code[0], "group_size": code[1]}
    attributes["axis"] = draw.spelled(along, len(lengths)) if axis else None
    codes = draw.rng.randint(0, 2**code if isinstance(code, int) else code[0], lengths).astype(np.uint8)
    packing = make_sample(
        "Pack", draw.name, draw.version, [codes], output_type=type_number(draw.types["TStorage"]), **attributes
    )
    if draw.schema.op == "Pack":
        return packing
    if not (packed := oracle.answer(packing)):
        raise UndefinedError
    return draw.node(packed.sample.expected[0], int64s(lengths[along]), **attributes)


OPINFOS = [
    OpInfo("TfIdfVectorizer", reference=_count_grams, accuracy=Accuracy.EXACT, hard_sweep=_grams_sweep),
    *(OpInfo(op, accuracy=Accuracy.EXACT, hard_sweep=_packing_sweep) for op in ("Pack", "Unpack")),
]
