"""A seeded maker of valid models that give the optimizer work: every pattern that it looks for, in random company."""

import math
import random

import numpy as np
import onnx
from model_text import parse


class OptimizableModel:
    def __init__(self, seed, opsets=(11, 13, 17, 18, 21, 23, 25)):
        self.random = random.Random(seed)
        self.opset = self.random.choice(opsets)
        self.lines, self.stored, self.read = [], [], set()
        self.names = (f"v{number}" for number in range(10**6))
        self.shapes = {"x": [2, 4, 6, 6], "m": [2, 4]}
        self.is_dynamic = self.random.random() < 0.4
        steps = [name for name in dir(self) if name.startswith("add_")]
        # ONNX Runtime 1.32 aborts when it propagates a DequantizeLinear to a value that a branch reads.
        steps.remove("add_branch" if seed % 2 else "add_quantization")
        steps = [*self.random.sample(steps, 6), "add_transpose", "add_convolution"]
        for _ in range(self.random.randint(4, 20)):
            names = list(self.shapes)
            name = self.random.choice(self.random.choice([names, names[-2:], names[-1:], names[-1:]]))
            getattr(self, self.random.choice(steps))(name, self.shapes[name])
        self.unary("Relu", list(self.shapes)[-1])
        results = [name for name in list(self.shapes)[2:] if name not in self.read or self.random.random() < 0.05]
        batch = "N" if self.is_dynamic else 2
        self.text = f"(float[{batch},4,6,6] x, float[{batch},4] m) => ({', '.join(results)}) {{\n"
        self.text += "\n".join(self.lines) + "}"
        self.proto = parse(self.text, self.opset)
        self.proto.graph.initializer.extend(self.stored)
        for result in self.proto.graph.output:
            result.type.tensor_type.elem_type = onnx.TensorProto.FLOAT

    def node(self, op, *inputs, shape=None):
        """A result that is given its shape is a float, and later steps may read it."""
        name = next(self.names)
        self.lines.append(f"{name} = {op}({', '.join(inputs)})")
        self.read.update(inputs)
        if shape is not None:
            self.shapes[name] = list(shape)
        return name

    def unary(self, op, x, *others):
        return self.node(op, x, *others, shape=self.shapes[x])

    def constant(self, values, dtype=np.int64):
        self.stored.append(onnx.numpy_helper.from_array(np.array(values, dtype), name := next(self.names)))
        return name

    def number(self, value):
        return self.constant(value, np.float32)

    def weight(self, *shape):
        return self.number(np.full(shape, self.random.choice([2, 3])))

    def with_axes(self, op, x, axes, since=13, settings=(), shape=None):
        settings = [*settings, f"axes = {axes}"] if self.opset < since else settings
        inputs = [] if self.opset < since else [self.constant(axes)]
        return self.node(f"{op}<{', '.join(settings)}>" if settings else op, x, *inputs, shape=shape)

    def axis(self, shape):
        return self.random.randrange(len(shape))

    def add_unary(self, x, shape):
        self.unary(self.random.choice(["Relu", "Elu", "Round", "Softmax", "Identity", "Dropout", "Cast<to = 1>"]), x)

    def add_binary(self, x, shape):
        peers = [name for name, other in self.shapes.items() if other in (shape, shape[1:], shape[-1:])]
        constants = [self.number(0), self.number(1), self.weight(shape[-1]), self.weight(*shape)]
        other = self.random.choice(self.random.choice([peers, constants]))
        self.node(self.random.choice(["Add", "Mul", "Div"]), *self.random.sample([x, other], 2), shape=shape)

    def add_transpose(self, x, shape):
        dims = len(shape)
        layouts = [[0, *range(2, dims), 1], [0, dims - 1, *range(1, dims - 1)]] if dims > 2 else []
        perm = self.random.choice([*layouts, self.random.sample(range(dims), dims)])
        self.node(f"Transpose<perm = {perm}>", x, shape=[shape[axis] for axis in perm])

    def add_convolution(self, x, shape):
        if len(shape) not in (3, 4):
            return
        ones, channels = [1] * (len(shape) - 2), shape[1]
        if self.random.random() < 0.3:
            shape = [*shape[:2], *(length + 1 for length in shape[2:])]
            x = self.node("Pad", x, self.constant([0, 0, *ones, *[0] * len(shape)]), shape=shape)
        if self.random.random() < 0.3:
            x = self.unary(f"MaxPool<kernel_shape = {ones}>", x)
        else:
            x = self.unary(
                "Conv", x, self.weight(channels, channels, *ones), *[self.weight(channels)][: self.axis(ones)]
            )
        for op in self.random.sample(["Add", "Mul", "BatchNormalization"], self.random.randint(0, 2)):
            x = self.unary(op, x, *([self.weight(channels, *ones)] if len(op) == 3 else [self.weight(channels)] * 4))

    def add_linear(self, x, shape):
        product = self.unary("MatMul", x, self.weight(shape[-1], shape[-1]))
        if len(shape) == 2 and self.random.random() < 0.3:
            self.unary("BatchNormalization", product, *[self.weight(shape[-1])] * 4)
        else:
            self.unary("Add", product, self.weight(shape[-1]))

    def add_gemm(self, x, shape):
        if len(shape) == 2:
            flipped = self.node("Transpose<perm = [1, 0]>", x, shape=shape[::-1])
            product = self.node("Gemm", flipped, self.weight(shape[0], 3), shape=[shape[1], 3])
            self.unary("Sum", product, self.weight(3)) if self.axis(shape) else self.add_transpose(
                product, [shape[1], 3]
            )

    def add_reshape(self, x, shape):
        split = [*shape[:-1], 2, shape[-1] // 2] if shape[-1] % 2 == 0 and len(shape) < 5 else shape
        new = self.random.choice([[math.prod(shape[:-1]), shape[-1]], split, sorted(shape, key=lambda one: one == 1)])
        parts = [self.constant([length]) for length in new]
        for axis, length in enumerate(new):
            if length in shape and self.random.random() < 0.5:
                one = self.node("Gather", self.node("Shape", x), self.constant(shape.index(length)))
                parts[axis] = self.with_axes("Unsqueeze", one, [0])
        self.node("Reshape", x, self.node("Concat<axis = 0>", *parts), shape=new)

    def add_axis(self, x, shape):
        if 1 in shape[1:]:
            axis = shape.index(1, 1)
            self.with_axes("Squeeze", x, [axis], shape=shape[:axis] + shape[axis + 1 :])
        elif len(shape) < 5:
            axis = self.axis(shape)
            self.with_axes("Unsqueeze", x, [axis], shape=[*shape[:axis], 1, *shape[axis:]])

    def add_reduction(self, x, shape):
        axis, keeps = self.axis(shape), int(len(shape) == 1 or self.random.random() < 0.5)
        new = [*shape[:axis], *[1] * keeps, *shape[axis + 1 :]]
        if keeps or self.random.random() < 0.5:
            self.with_axes("ReduceMax", x, [axis], 18, [f"keepdims = {keeps}"], new)
        else:
            self.node(f"Gather<axis = {axis}>", x, self.constant(0), shape=new)

    def add_resizing(self, x, shape):
        axis = self.axis(shape)
        doubled, cut = ([*shape[:axis], length, *shape[axis + 1 :]] for length in (2 * shape[axis], 1))
        match self.random.randrange(5 if shape[axis] < 8 else 3):
            case 0:
                self.node("Slice", x, self.constant([0]), self.constant([1]), self.constant([axis]), shape=cut)
            case 1:
                self.unary("Slice", x, self.constant([0]), self.constant([2**63 - 1]))
            case 2:
                self.unary("Expand", x, self.random.choice([self.constant([1]), self.node("Shape", x)]))
            case 3:
                self.node(f"Concat<axis = {axis}>", x, self.unary("Neg", x), shape=doubled)
            case 4:
                self.node("Tile", x, self.constant([1 + (one == axis) for one in range(len(shape))]), shape=doubled)

    def add_pair(self, x, shape):
        match self.random.randrange(3):
            case 0:
                self.unary("Mul", x, self.node("Div", self.number(1), x))
            case 1:
                self.unary("Clip", self.unary("Relu", x), self.number(-1), self.number(6))
            case 2:
                self.node(
                    "Where", self.node("Not", self.node("Less", x, self.number(2))), x, self.number(3), shape=shape
                )

    def add_gelu(self, x, shape):
        erf = self.unary("Erf", self.unary("Div", x, self.number(math.sqrt(2))))
        self.unary("Mul", self.unary("Mul", x, self.unary("Add", erf, self.number(1))), self.number(0.5))

    def add_normalization(self, x, shape):
        centred = self.unary("Sub", x, self.with_axes("ReduceMean", x, [-1], 18))
        variance = self.with_axes("ReduceMean", self.node("Pow", centred, self.number(2)), [-1], 18)
        scaled = self.unary("Div", centred, self.node("Sqrt", self.node("Add", variance, self.number(1e-5))))
        self.unary("Add", self.unary("Mul", scaled, self.weight(shape[-1])), self.weight(shape[-1]))

    def add_focus(self, x, shape):
        if len(shape) == 4 and shape[2] % 2 == shape[3] % 2 == 0:
            bounds = [self.constant([one] * 2) for one in (2**63 - 1, 2)]
            phases = self.random.choice([[(0, 0), (0, 1), (1, 0), (1, 1)], [(0, 0), (1, 0), (0, 1), (1, 1)]])
            parts = [
                self.node("Slice", x, self.constant(one), bounds[0], self.constant([2, 3]), bounds[1]) for one in phases
            ]
            self.node("Concat<axis = 1>", *parts, shape=[shape[0], 4 * shape[1], shape[2] // 2, shape[3] // 2])

    def add_branch(self, x, shape):
        length = self.node("Gather", self.node("Shape", x), self.constant(0))
        condition = self.node("Equal", length, self.constant(self.random.choice([shape[0], 99])))
        a, b, c, d = (next(self.names) for _ in range(4))
        then = f"t () => ({b}) {{ {a} = Dropout({x}) {b} = Elu({a}) }}"
        otherwise = f"e () => ({d}) {{ {c} = Sqrt({self.weight(1)}) {d} = Add({x}, {c}) }}"
        self.read.add(x)
        self.node(f"If<then_branch = {then}, else_branch = {otherwise}>", condition, shape=shape)

    def add_quantization(self, x, shape):
        settings = self.number(self.random.choice([0.5, 0.25])), self.constant(3, np.uint8)
        self.node("DequantizeLinear", self.node("QuantizeLinear", x, *settings), *settings, shape=shape)
