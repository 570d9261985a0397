"""These are the records of the recurrent layers."""

from functools import partial

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import Sample, cpp_sample, edge_case
from opgap.opinfo.core.values import floats, ones
from opgap.opinfo.recurrent_cells import cell_sweep, recurrent_layer

_X = [[[1]], [[-2]]]
_W = floats([[[0.1], [0.2], [-0.3], [0.4], [0.5], [-0.6], [0.7], [0.8]]])
_R = floats([[[0.2, -0.1], [0.3, 0.1], [0.4, 0.2], [-0.5, 0.3], [0.1, 0.6], [0.7, -0.2], [0.3, 0.4], [-0.1, 0.5]]])


def _softsign_gates(op: str, gates: int, activations: int, y: float) -> Sample:
    """With an input and weights of 1, each gate is softsign(1), which is a half."""
    inputs, names = [ones(1, 1, 1), ones(1, gates, 1), ones(1, gates, 1)], ["Softsign"] * activations
    return edge_case(op, 14, "softsign_gates", inputs, floats([[[[y]]]]), hidden_size=1, activations=names)


_layer = partial(OpInfo, reference=recurrent_layer, hard_sweep=cell_sweep, has_weights=True)

OPINFOS = [
    _layer("RNN", cpp_samples=[cpp_sample("Y, Y_h = RNN <hidden_size = 2> (X, W, R)", _X, _W[:, :2], _R[:, :2])]),
    _layer(
        "GRU",
        hard_sweep=cell_sweep.with_options(linear_before_reset=(None, 0, 1)),
        edge_cases=[_softsign_gates("GRU", gates=3, activations=2, y=0.25)],
        # cuDNN has only this form of GRU.
        cpp_samples=[
            cpp_sample("Y, Y_h = GRU <hidden_size = 2, linear_before_reset = 1> (X, W, R)", _X, _W[:, :6], _R[:, :6])
        ],
    ),
    _layer(
        "LSTM",
        hard_sweep=cell_sweep.with_options(has_peepholes=(False, True), input_forget=(None, 0, 1)),
        edge_cases=[_softsign_gates("LSTM", gates=4, activations=3, y=0.1)],
        cpp_samples=[cpp_sample("Y, Y_h = LSTM <hidden_size = 2> (X, W, R)", _X, _W, _R)],
    ),
]
