"""These are the records of the recurrent layers and of Attention."""

from typing import Any

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.values import floats, int64s, ones

_X = [[[1]], [[-2]]]
_W = floats([[[0.1], [0.2], [-0.3], [0.4], [0.5], [-0.6], [0.7], [0.8]]])
_R = floats([[[0.2, -0.1], [0.3, 0.1], [0.4, 0.2], [-0.5, 0.3], [0.1, 0.6], [0.7, -0.2], [0.3, 0.4], [-0.1, 0.5]]])
_QKV = (
    [[[[1, 0, 0.5, -1], [0, 2, -0.5, 1]]]],
    [[[[1, 1, 0, 0], [0, -1, 1, 0.5], [2, 0, -1, 1]]]],
    [[[[1, 2, 3, 4], [-1, 0, 1, 2], [8, 6, 4, 2]]]],
)


def _softsign_gates(op: str, gates: int, activations: int, y: float) -> Sample:
    """With an input and weights of 1, each gate is softsign(1), which is a half."""
    inputs, names = [ones(1, 1, 1), ones(1, gates, 1), ones(1, gates, 1)], ["Softsign"] * activations
    return edge_case(op, 14, "softsign_gates", inputs, floats([[[[y]]]]), hidden_size=1, activations=names)


def _attention_24(name: str, node: str, *more_inputs: Any) -> Sample:
    return cpp_sample(node, *_QKV, *more_inputs, name=name, reviews=[24])


OPINFOS = [
    OpInfo("RNN", cpp_samples=[cpp_sample("Y, Y_h = RNN <hidden_size = 2> (X, W, R)", _X, _W[:, :2], _R[:, :2])]),
    OpInfo(
        "GRU",
        edge_cases=[_softsign_gates("GRU", gates=3, activations=2, y=0.25)],
        # cuDNN has only this form of GRU.
        cpp_samples=[
            cpp_sample("Y, Y_h = GRU <hidden_size = 2, linear_before_reset = 1> (X, W, R)", _X, _W[:, :6], _R[:, :6])
        ],
    ),
    OpInfo(
        "LSTM",
        edge_cases=[_softsign_gates("LSTM", gates=4, activations=3, y=0.1)],
        cpp_samples=[cpp_sample("Y, Y_h = LSTM <hidden_size = 2> (X, W, R)", _X, _W, _R)],
    ),
    OpInfo(
        "Attention",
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
