"""These operators run a subgraph. Their sweeps state their own answers, in whole numbers that a float holds."""

from dataclasses import replace

import numpy as np
import onnx
import onnx.parser

from opgap.opinfo.core.hard_draws import HardDraw, Shape
from opgap.opinfo.core.hard_sweeps import HardSweep, hard_sweep
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import Sample, cpp_sample
from opgap.opinfo.core.sweeps import NEGATIVE_AXES_SINCE
from opgap.opinfo.core.values import Array, array, floats, int64s

_IF = """Y = If (cond) <
  then_branch = then_branch () => (float[2] a) { a = Constant <value = float[2] {1, 2}> () },
  else_branch = else_branch () => (float[2] b) { b = Constant <value = float[2] {3, 4}> () }>"""
_LOOP = """Y = Loop (M, cond, X) <body = body (int64 i, bool go, float[2] x) => (bool go_on, float[2] y) {
  go_on = And (go, go)
  y = Add (x, x)
}>"""
_SCAN = """total, Y = Scan (initial, X) <
  num_scan_inputs = 1,
  body = body (float[2] sum, float[2] x) => (float[2] next_sum, float[2] y) {
    next_sum = Add (sum, x)
    y = Mul (sum, x)
  }>"""


_DOUBLING = """body (int64 i, bool go, float[{0}] x) => (bool go_on, float[{0}] y, float[{0}] seen) {{
  stop = Constant <value = int64 {{{1}}}> ()
  go_on = Less (i, stop)
  y = Add (x, x)
  seen = Identity (x)
}}"""
_SUMMING = """body (float[{0}] sum, float[{0}] x) => (float[{0}] next_sum, float[{0}] y) {{
  next_sum = Add (sum, x)
  y = Identity (next_sum)
}}"""
_NEGATING = "body (float[?] x) => (float[?] y) { y = Neg (x) }"
_LESS_OF_INTEGERS_SINCE = _NO_BATCH_SINCE = 9


def _whole(draw: HardDraw, shape: Shape) -> Array:
    return floats(draw.rng.randint(-9, 10, shape))


def _body(text: str, shape: Shape, *more: int) -> onnx.GraphProto:
    return onnx.parser.parse_graph(text.format(", ".join(map(str, shape)), *more))


@hard_sweep(shape=("short", "over", "empty"), is_true=(False, True), condition=((), (1,)))
def _if_sweep(draw: HardDraw, shape: str, is_true: bool, condition: Shape) -> Sample:
    lengths = draw.lengths(shape)
    results = {name: _whole(draw, lengths) for name in ("then_branch", "else_branch")}
    branches = {}
    for name, result in results.items():
        constant = onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(result))
        output = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, lengths)
        branches[name] = onnx.helper.make_graph([constant], name, [], [output])
    sample = draw.node(np.full(condition, is_true), **branches)
    return sample.with_outputs([results["then_branch" if is_true else "else_branch"]])


@hard_sweep(shape=("short", "empty"), trips=(None, 0, 1, 6), starts=(None, False, True), stop=(0, 3, 9))
def _loop_sweep(draw: HardDraw, shape: str, trips: int | None, starts: bool | None, stop: int) -> Sample:
    """The body doubles its input, and asks to go on until it has run for the index `stop`."""
    if draw.version < _LESS_OF_INTEGERS_SINCE or (trips is None and starts is None):
        raise UndefinedError
    if starts is None:  # The text ignores the body's condition here, and implementations do not.
        stop = 9
    x, count = (
        _whole(draw, draw.lengths(shape)),
        0 if starts is False else min(stop + 1, 99 if trips is None else trips),
    )
    given = [None if one is None else np.array(one) for one in (trips, starts)]
    sample = draw.node(*given, x, outputs=2, body=_body(_DOUBLING, x.shape, stop))
    return sample.with_outputs([x * 2**count, floats(np.multiply.outer(2 ** np.arange(count), x))])


_DIRECTIONS, _SCAN_AXES = (None, 0, 1), (None, 0, 1, -1)


@hard_sweep(
    length=(1, 4),
    scan_input_axes=_SCAN_AXES,
    scan_output_axes=_SCAN_AXES,
    scan_input_directions=_DIRECTIONS,
    scan_output_directions=_DIRECTIONS,
)
def _scan_sweep(draw: HardDraw, length: int, **options: int | None) -> Sample:
    """The body keeps a running sum."""
    if draw.version < _NO_BATCH_SINCE:
        raise UndefinedError
    if draw.version < NEGATIVE_AXES_SINCE:
        options = {name: 2 if value == -1 else value for name, value in options.items()}
    start, terms = _whole(draw, (2, 3)), _whole(draw, (length, 2, 3))
    sums = start + terms.cumsum(0)

    def laid_out(steps: Array, side: str) -> Array:
        ordered = steps[:: -1 if options[f"scan_{side}_directions"] else 1]
        return np.moveaxis(ordered, 0, options[f"scan_{side}_axes"] or 0).copy()

    attributes = {name: [value] for name, value in options.items() if value is not None}
    body = _body(_SUMMING, start.shape)
    sample = draw.node(start, laid_out(terms, "input"), outputs=2, body=body, num_scan_inputs=1, **attributes)
    return sample.with_outputs([sums[-1], laid_out(sums, "output")])


@hard_sweep(count=(1, 2, 5))
def _map_sweep(draw: HardDraw, count: int) -> Sample:
    tensors = [_whole(draw, (draw.integer(0, 5),)) for _ in range(count)]
    return draw.node(tensors, body=onnx.parser.parse_graph(_NEGATING)).with_outputs([[-x for x in tensors]])


def _record(op: str, sweep: HardSweep, *cpp_samples: Sample) -> OpInfo:
    """A subgraph has its own types, so the sweep runs only in the usual ones."""
    return OpInfo(op, hard_sweep=replace(sweep, most_for_a_type=0), cpp_samples=cpp_samples)


OPINFOS = [
    _record("If", _if_sweep, cpp_sample(_IF, array("bool", False))),
    _record("Loop", _loop_sweep, cpp_sample(_LOOP, int64s(3), array("bool", True), [1, -2])),
    _record("Scan", _scan_sweep, cpp_sample(_SCAN, [1, 2], [[1, 2], [3, 4], [5, 6]])),
    _record("SequenceMap", _map_sweep),
]
