"""Every kind of workload, small enough to check in full."""

from opgap.bench.nodes import dequantize, equal, quantize, resize, rounding

MINIATURES = (
    resize("nearest", "float32", (1, 2, 5, 6, 7), 1.75),
    resize("nearest", "float16", (1, 2, 6, 6, 6), 0.5),
    resize("nearest", "uint8", (2, 5, 7, 3), 2, last=True),
    resize("linear", "float32", (1, 2, 4, 5, 3), 1.75),
    resize("linear", "float16", (2, 5, 7, 3), 2, last=True),
    resize("linear", "uint8", (1, 6, 8, 3), 1.5, last=True),
    resize("cubic", "float32", (1, 2, 7, 9), 1.25),
    resize("linear", "float32", (1, 2, 16, 20), 0.25, antialias=True),
    resize("cubic", "float32", (1, 2, 16, 24), 0.375, antialias=True),
    rounding("float16", (31, 33)),
    rounding("bfloat16", (31, 33)),
    equal("float32", (9, 11), (9, 11)),
    equal("float16", (9, 11), (9, 1)),
    equal("int32", (9, 11), (11,)),
    quantize("float16", "int8", (31, 33)),
    quantize("float16", "int8", (31, 33), axis=0),
    quantize("float32", "uint8", (3, 7, 5, 5), axis=1),
    quantize("float32", "float8_e4m3fn", (31, 33)),
    quantize("float16", "uint4", (6, 128), axis=1, block=32),
    quantize("float16", "uint4", (32, 10), axis=0, block=8),
    dequantize("int8", "float16", (31, 33), axis=0),
    dequantize("int8", "float32", (31, 33), axis=1),
    dequantize("float8_e4m3fn", "float16", (31, 33)),
    dequantize("uint4", "float16", (7, 64), axis=1, block=32),
)
