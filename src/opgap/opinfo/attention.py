"""These are the operators of a transformer's layer."""

from typing import Any

import numpy as np

from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hard_sweep
from opgap.opinfo.core.pairs import Apart
from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.values import Array, converted, int64s
from opgap.opinfo.sliding import BATCHES
from opgap.opinfo.softmax import log_softmax

_GIVEN = (False, True)
_SHORT_MASKS_SINCE = 24
_HEADS = ((1, 1), (2, 2), (4, 2), (3, 1))
"""Each has the heads of the queries, and those of the keys."""


def _packed(x: Array) -> Array:
    """Moves the heads from the second axis into the last."""
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def _mask(draw: HardDraw, kind: str, shape: tuple[int, ...]) -> Array:
    """A mask has the type of the queries unless it is of bools. It hides some keys, and perhaps all of one query's."""
    queries, keys = 1 if kind == "one row" else shape[2], shape[3]
    if kind == "short" and draw.version >= _SHORT_MASKS_SINCE:  # A length of 1 might broadcast instead.
        keys = max(keys - 2, min(keys, 2))
    shape = (*draw.broadcastable(shape[:2]), queries, keys)
    is_seen = draw.rng.uniform(size=shape) < 0.7
    is_seen[..., 0] = True
    if kind == "hidden row":
        is_seen[..., 0, :] = False
    if draw.types["U"] == "bool" or (kind != "added" and draw.choice(True, False)):
        return is_seen
    return np.asarray(converted(np.where(is_seen, draw.rng.uniform(-2, 2, shape), -np.inf), draw.element()))


@hard_sweep(
    heads=_HEADS,
    queries=(1, 3, 17),
    is_packed=_GIVEN,
    mask=(None, "added", "some", "hidden row", Apart("one row"), Apart("short")),
    cache=(None, "past", "lengths", Apart("empty past"), Apart("a length of 0")),
    is_causal=(None, 1),
    scale=(None, 0.25, 20.0),
    softcap=(None, 2.0),
    scores=(None, 0, 1, 2, 3),
    window=((None, None), (2, None), (1, 1)),
)
def _attention_sweep(
    draw: HardDraw,
    heads: tuple[int, int],
    queries: int,
    is_packed: bool,
    mask: str | None,
    cache: str | None,
    scores: int | None,
    window: tuple[int | None, int | None],
    **attributes: Any,
) -> Sample:
    batch, keys, size = draw.integer(1, 2), draw.choice(queries, queries + 2, 2), draw.choice(4, 8, 17)
    past, value_size = draw.integer(1, 5) if cache == "past" else 0, draw.choice(size, 3)
    q, k = draw.uniform(0, (batch, heads[0], queries, size)), draw.uniform(1, (batch, heads[1], keys, size))
    v = draw.uniform(2, (batch, heads[1], keys, value_size))
    inputs: list[Array | None] = list(map(_packed, (q, k, v))) if is_packed else [q, k, v]
    inputs.append(shown := _mask(draw, mask, (batch, heads[0], queries, past + keys)) if mask else None)
    if has_past := cache in ("past", "empty past"):
        inputs += [draw.uniform(1, (batch, heads[1], past, size)), draw.uniform(2, (batch, heads[1], past, value_size))]
    elif cache and draw.has("nonpad_kv_seqlen"):
        lengths = int64s(draw.rng.randint(1, (keys if shown is None else shown.shape[-1]) + 1, batch))
        lengths[0] *= cache == "lengths"
        inputs += [None, None, lengths]
    if is_packed:
        attributes |= {"q_num_heads": heads[0], "kv_num_heads": heads[1]}
    attributes |= {"left_window_size": window[0], "right_window_size": window[1], "qk_matmul_output_mode": scores}
    return draw.node_with((True, has_past, has_past, scores is not None), *inputs, **attributes)


def _bias(sample: Sample, queries: int, keys: int) -> Array:
    """Returns what is added to the scores: the mask, and minus infinity for each key that a query may not see."""
    settings, (mask, past, lengths) = (
        sample.settings,
        map(sample.argument, ("attn_mask", "past_key", "nonpad_kv_seqlen")),
    )
    valid = keys if lengths is None else lengths.reshape(-1, 1, 1, 1)
    offset = past.shape[2] if past is not None else 0 if lengths is None else valid - queries
    ahead = np.arange(keys) - np.arange(queries)[:, None] - offset
    left, right = (settings.get(f"{side}_window_size", -1) for side in ("left", "right"))
    right = 0 if settings["is_causal"] else right
    is_seen = (np.arange(keys) < valid) & ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))
    if mask is None:
        return np.where(is_seen, 0, -np.inf)
    added = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(np.float64)
    added = np.pad(added, [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])], constant_values=-np.inf)
    return np.where(is_seen, added, -np.inf)


def _attention(sample: Sample) -> list[Array]:
    """ONNX's reference caps the scores that it gives in mode 0 too."""
    settings, (q, k, v) = sample.settings, (x.astype(np.float64) for x in sample.operands[:3])
    if is_packed := q.ndim == 3:
        heads = settings["q_num_heads"], settings["kv_num_heads"], settings["kv_num_heads"]
        q, k, v = (x.reshape(*x.shape[:2], n, -1).swapaxes(1, 2) for x, n in zip((q, k, v), heads, strict=True))
    if sample.operands[4] is not None:
        k, v = (
            np.concatenate([old.astype(np.float64), new], 2)
            for old, new in zip(sample.operands[4:], (k, v), strict=False)
        )
    keys, values = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    raw = q @ keys.swapaxes(2, 3) * (q.shape[3] ** -0.5 if settings["scale"] is None else settings["scale"])
    capped = settings["softcap"] * np.tanh(raw / settings["softcap"]) if settings["softcap"] else raw
    masked = capped + _bias(sample, *raw.shape[2:])
    weights = np.where(np.isneginf(masked).all(3, keepdims=True), 0, np.exp(log_softmax(masked, 3)))
    y, scores = weights @ values, (raw, capped, masked, weights)[settings["qk_matmul_output_mode"]]
    return sample.present([_packed(y) if is_packed else y, k, v, scores])


@hard_sweep(
    size=(2, 6, 16, 34, 64),
    is_partial=_GIVEN,
    is_packed=_GIVEN,
    has_positions=_GIVEN,
    interleaved=(None, 0, 1),
    batch=BATCHES,
)
def _rotary_sweep(
    draw: HardDraw, size: int, is_partial: bool, is_packed: bool, has_positions: bool, interleaved: int, batch: int
) -> Sample:
    heads, length, pairs = (
        draw.integer(1, 3),
        draw.choice(1, 5),
        draw.integer(1, size // 2) if is_partial else size // 2,
    )
    x = draw.uniform(0, (batch, heads, length, size))
    angles = draw.rng.uniform(0, 7, (9, pairs) if has_positions else (batch, length, pairs))
    return draw.node(
        _packed(x) if is_packed else x,
        draw.cast(1, np.cos(angles)),
        draw.cast(2, np.sin(angles)),
        int64s(draw.rng.randint(0, 9, (batch, length))) if has_positions else None,
        interleaved=interleaved,
        num_heads=heads if is_packed else None,
        rotary_embedding_dim=2 * pairs if is_partial else None,
    )


@hard_sweep(
    heads=_HEADS,
    update_rule=(None, "linear", "gated", "delta", "gated_delta"),
    length=(1, 4, 9),
    has_state=_GIVEN,
    is_fine=_GIVEN,
    scale=(None, 0.25),
    chunk_size=(None, 4),
)
def _linear_sweep(
    draw: HardDraw, heads: tuple[int, int], length: int, has_state: bool, is_fine: bool, **attributes: Any
) -> Sample:
    """Fine gates have a decay for each element of a key, and a rate for each head."""
    rule, tokens, size, value_size = attributes["update_rule"] or "gated_delta", (2, length), draw.choice(2, 8), 3
    q, k = (draw.uniform(0, (*tokens, count * size), -(size**-0.5), size**-0.5) for count in heads)
    v, state = draw.uniform(2, (*tokens, heads[1] * value_size)), draw.uniform(3, (2, heads[1], size, value_size))
    decay = draw.uniform(4, (*tokens, heads[1] * (size if is_fine else 1)), -1, 0) if "gated" in rule else None
    rate = draw.uniform(5, (*tokens, heads[1] if is_fine else 1), 0, 1) if "delta" in rule else None
    inputs = q, k, v, state if has_state else None, decay, rate
    return draw.node(*inputs, outputs=2, q_num_heads=heads[0], kv_num_heads=heads[1], **attributes)


@hard_sweep(
    depth=("least", "short", "aligned", "over"),
    tokens=(1, 5, Apart(0)),
    choices=(1, 3, Apart(0)),
    transB=(None, 0, 1),
    has_bias=_GIVEN,
)
def _experts_sweep(draw: HardDraw, depth: str, tokens: int, choices: int, has_bias: bool, **attributes: Any) -> Sample:
    matrix = draw.length(depth), draw.choice(1, 3, 17)
    x, w = draw.uniform(0, (tokens, matrix[0])), draw.uniform(1, (4, *matrix[:: -1 if attributes["transB"] else 1]))
    groups = draw.uniform(2, (tokens, choices), 0, 3)
    return draw.node(x, w, groups, draw.uniform(3, (4, matrix[1])) if has_bias else None, **attributes)


_PLAIN: dict[str, Any] = {**dict.fromkeys(("mask", "softcap", "scores", "scale"), (None,)), "window": ((None, None),)}
"""Without these options, a kernel takes its fast paths."""
_CAUSAL: dict[str, Any] = {**_PLAIN, "is_causal": (1,)}
_QKV = (
    [[[[1, 0, 0.5, -1], [0, 2, -0.5, 1]]]],
    [[[[1, 1, 0, 0], [0, -1, 1, 0.5], [2, 0, -1, 1]]]],
    [[[[1, 2, 3, 4], [-1, 0, 1, 2], [8, 6, 4, 2]]]],
)


def _attention_24(name: str, node: str, *more_inputs: Any) -> Sample:
    return cpp_sample(node, *_QKV, *more_inputs, name=name, reviews=[24])


OPINFOS = [
    OpInfo("GroupedMatMul", hard_sweep=_experts_sweep),
    OpInfo("LinearAttention", hard_sweep=_linear_sweep),
    OpInfo("RotaryEmbedding", hard_sweep=_rotary_sweep),
    OpInfo(
        "Attention",
        reference=_attention,
        hard_sweep=_attention_sweep.also_with(**_PLAIN)
        .also_with(**_CAUSAL, cache=(None,))
        .also_with(**_CAUSAL, cache=("past",)),
        cpp_samples=[
            cpp_sample("Y = Attention (Q, K, V)", *_QKV),
            _attention_24("nonpad_kv_seqlen", "Y = Attention (Q, K, V, , , , nonpad_kv_seqlen)", int64s([2])),
            # From version 24 on, a mask may be shorter than the keys.
            _attention_24("short_attn_mask", "Y = Attention (Q, K, V, attn_mask)", [[0, -1], [0.5, 0]]),
            # From version 24 on, the causal mask is aligned to the last valid key.
            _attention_24("is_causal", "Y = Attention <is_causal = 1> (Q, K, V, , , , nonpad_kv_seqlen)", int64s([3])),
            # CUDA throws on the other modes, at every version.
            _attention_24(
                "qk_matmul_output_mode", "Y, , , qk_matmul_output = Attention <qk_matmul_output_mode = 0> (Q, K, V)"
            ),
        ],
        cpp_uses_node_cases=False,
    ),
]
