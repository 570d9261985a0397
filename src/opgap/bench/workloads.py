"""What the benchmark times."""

from collections.abc import Callable, Iterable

from opgap.bench.nodes import SQUARE, Workload, dequantize, equal, quantize, resize, rounding
from opgap.bench.rows.elementwise import own_workloads
from opgap.declarations import declared_in
from opgap.errors import OpgapError, choose

_ODD = (8191, 8193)

STANDARD = (
    resize("nearest", "float32", (1, 128, 48, 48, 48), 2),
    resize("nearest", "float16", (1, 128, 48, 48, 48), 2),
    resize("nearest", "float32", (1, 256, 24, 24, 24), 2),
    resize("nearest", "float32", (1, 128, 48, 48, 48), 1.5),
    resize("nearest", "float32", (1, 128, 96, 96, 96), 0.5),
    resize("nearest", "float16", (8, 256, 128, 128), 2),
    resize("linear", "float32", (8, 128, 128, 128), 2),
    resize("linear", "float32", (1, 64, 48, 48, 48), 2),
    resize("cubic", "float32", (8, 128, 128, 128), 2),
    resize("linear", "float32", (16, 3, 1024, 1024), 0.25, antialias=True),
    rounding("float16", SQUARE),
    equal("float32", SQUARE, SQUARE),
    equal("float32", SQUARE, (8192, 1)),
    quantize("float16", "int8", SQUARE),
    quantize("float16", "int8", SQUARE, axis=0),
    dequantize("int8", "float16", SQUARE, axis=0),
    dequantize("uint4", "float16", SQUARE, axis=1, block=32),
    quantize("float16", "uint4", SQUARE, axis=1, block=32),
)

# These keep the kernels from being tuned to the standard shapes alone.
VARIED = (
    resize("nearest", "float32", (1, 125, 47, 49, 51), 1.75),
    resize("nearest", "float16", (7, 251, 113, 127), 2.25),
    resize("nearest", "uint8", (32, 3, 720, 1280), 2),
    resize("nearest", "float16", (8, 128, 128, 256), 2, last=True),
    resize("linear", "float32", (7, 125, 113, 127), 1.75),
    resize("linear", "float16", (8, 128, 128, 256), 2, last=True),
    resize("linear", "uint8", (16, 720, 1280, 3), 1.5, last=True),
    resize("linear", "float32", (1, 61, 47, 49, 51), 1.75),
    resize("cubic", "float32", (3, 3, 1081, 1921), 1.25),
    resize("cubic", "float32", (9, 3, 1080, 1920), 0.375, antialias=True),
    rounding("bfloat16", _ODD),
    equal("float16", _ODD, (8191, 1)),
    equal("int32", _ODD, (8193,)),
    quantize("float32", "uint8", _ODD, axis=1),
    quantize("float32", "int8", (64, 255, 57, 57), axis=1),
    quantize("float32", "float8_e4m3fn", _ODD),
    quantize("float16", "uint4", (11008, 4100), axis=0, block=64),
    dequantize("int8", "float32", _ODD, axis=1),
    dequantize("float8_e4m3fn", "float16", _ODD),
    dequantize("uint4", "float16", (4099, 14336), axis=1, block=128),
)

OPERATORS = tuple(workload for rows in declared_in("opgap.bench.rows", "WORKLOADS") for workload in rows)

SETS = {"standard": STANDARD, "varied": VARIED, "operators": OPERATORS}

# So small that a call costs only its time on the host.
SMALL = (
    resize("nearest", "float32", (1, 1, 4, 4), 2),
    rounding("float16", (4, 4)),
    equal("float32", (4, 4), (4, 4)),
    quantize("float16", "int8", (4, 4), axis=0),
    dequantize("int8", "float16", (4, 4), axis=0),
)


def _all() -> list[tuple[str, Workload]]:
    """Each with its set. A user's own function replaces the shipped rows of its operator."""
    own = [("operators", each) for each in own_workloads()]
    replaced = {each.op for _, each in own}
    return [(name, each) for name, table in SETS.items() for each in table if each.op not in replaced] + own


def matcher(ops: Iterable[str], sets: Iterable[str], names: Iterable[str]) -> Callable[[str, str, str], bool]:
    """Whether a workload's set, operator and name pass all three filters. An empty filter passes everything."""
    operators = {choose("workload operator", op, (each.op for _, each in _all())) for op in ops}
    chosen = {choose("set", name, SETS) for name in sets}
    phrases = [set(name.lower().split()) for name in names] or [set()]
    return lambda set_name, op, name: (
        (not chosen or set_name in chosen)
        and (not operators or op in operators)
        and any(words.issubset(name.lower().split()) for words in phrases)
    )


def select(ops: Iterable[str] = (), sets: Iterable[str] = (), names: Iterable[str] = ()) -> list[tuple[str, Workload]]:
    """The workloads that pass the filters, each with its set."""
    passes = matcher(ops, sets, names)
    selected = [(name, each) for name, each in _all() if passes(name, each.op, each.name)]
    if not selected:
        raise OpgapError("no workload matches; `opgap bench --list` prints their names")
    return selected
