"""Every kind of workload, small enough to check in full."""

from opgap.opinfo.comparisons import equal_workload
from opgap.opinfo.elementwise import round_workload
from opgap.opinfo.quantization_workloads import dequantize_workload, quantize_workload
from opgap.opinfo.resize_workloads import resize_workload

MINIATURES = (
    resize_workload("nearest", "float32", (1, 2, 5, 6, 7), 1.75),
    resize_workload("nearest", "float16", (1, 2, 6, 6, 6), 0.5),
    resize_workload("nearest", "uint8", (2, 5, 7, 3), 2, channels_last=True),
    resize_workload("linear", "float32", (1, 2, 4, 5, 3), 1.75),
    resize_workload("linear", "float16", (2, 5, 7, 3), 2, channels_last=True),
    resize_workload("linear", "uint8", (1, 6, 8, 3), 1.5, channels_last=True),
    resize_workload("cubic", "float32", (1, 2, 7, 9), 1.25),
    resize_workload("linear", "float32", (1, 2, 16, 20), 0.25, antialias=True),
    resize_workload("cubic", "float32", (1, 2, 16, 24), 0.375, antialias=True),
    round_workload("float16", (31, 33)),
    round_workload("bfloat16", (31, 33)),
    equal_workload("float32", (9, 11), (9, 11)),
    equal_workload("float16", (9, 11), (9, 1)),
    equal_workload("int32", (9, 11), (11,)),
    quantize_workload("float16", "int8", (31, 33)),
    quantize_workload("float16", "int8", (31, 33), axis=0),
    quantize_workload("float32", "uint8", (3, 7, 5, 5), axis=1),
    quantize_workload("float32", "float8_e4m3fn", (31, 33)),
    quantize_workload("float16", "uint4", (6, 128), axis=1, block=32),
    quantize_workload("float16", "uint4", (32, 10), axis=0, block=8),
    dequantize_workload("int8", "float16", (31, 33), axis=0),
    dequantize_workload("int8", "float32", (31, 33), axis=1),
    dequantize_workload("float8_e4m3fn", "float16", (31, 33)),
    dequantize_workload("uint4", "float16", (7, 64), axis=1, block=32),
)
