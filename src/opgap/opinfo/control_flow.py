"""These operators run a subgraph."""

from opgap.opinfo.core.record import OpInfo
from opgap.opinfo.core.samples import cpp_sample
from opgap.opinfo.core.values import array, int64s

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

OPINFOS = [
    OpInfo("If", cpp_samples=[cpp_sample(_IF, array("bool", False))]),
    OpInfo("Loop", cpp_samples=[cpp_sample(_LOOP, int64s(3), array("bool", True), [1, -2])]),
    OpInfo("Scan", cpp_samples=[cpp_sample(_SCAN, [1, 2], [[1, 2], [3, 4], [5, 6]])]),
]
