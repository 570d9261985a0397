"""Models written in ONNX's text syntax, and a seeded maker of random ones."""

import random
from functools import cache

import numpy as np
import onnx
from onnx import TensorProto, helper

from opgap import api

FLOAT, HALF, INT, BOOL = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT64, TensorProto.BOOL
shipped = cache(api.registry)


def parse(graph, opset=18, functions=(), ir=10):
    imports = f'opset_import: ["": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3, "local": 1]'
    bodies = "".join(f'<domain: "local", {imports}> {text}\n' for text in functions)
    return onnx.parser.parse_model(f"<ir_version: {ir}, {imports}> graph {graph}\n{bodies}")


def unary(op, element="float", opset=18, result=None):
    return parse(f"({element}[N] x) => ({result or element}[?] y) {{ y = {op}(x) }}", opset)


def placed(model, registry=None):
    """`Shape:gpu Neg:cpu-preferred`"""
    return " ".join(f"{node.op}:{node.placement}" for node in api.place(model, registry or shipped()))


def save(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def external(name, element, dims):
    tensor = TensorProto(name=name, data_type=element, dims=dims, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="gone.bin")
    return tensor


class RandomModel:
    """Vectors through gaps, shape arithmetic, float16, subgraphs, ONNX's functions and the model's own."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.opset = self.random.choice([15, 18, 19, 21, 22, 24, 25])
        self.imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        self.names = (f"v{number}" for number in range(10**6))
        self.functions, self.with_functions = [], seed % 2
        values = [("x", FLOAT), ("h", HALF), ("i", INT)]
        inputs = [helper.make_tensor_value_info(name, element, [f"{name}_length"]) for name, element in values]
        nodes = self.nodes(values, self.random.randint(8, 30), 0)
        graph = helper.make_graph(nodes, "random", inputs, [self.info(*values[-1])])
        self.proto = helper.make_model(graph, opset_imports=self.imports, functions=self.functions, ir_version=10)

    def info(self, name, element):
        return helper.make_tensor_value_info(name, element, None)

    def subgraph(self, values, depth, element, inputs=(), passed=()):
        values = [*values, *inputs[-1:]]
        nodes = self.nodes(values, self.random.randint(1, 5), depth + 1)
        results = [*passed, (values[-1][0], element)]
        outputs = [(next(self.names), kind) for _, kind in results]
        nodes += [
            helper.make_node("Cast", [a], [b], to=kind) for (a, kind), (b, _) in zip(results, outputs, strict=True)
        ]
        return helper.make_graph(nodes, "sub", *([self.info(*one) for one in side] for side in (inputs, outputs)))

    def nodes(self, values, count, depth):
        nodes, choice = [], self.random.choice

        def emit(op, inputs, element, **attributes):
            nodes.append(helper.make_node(op, inputs, [name := next(self.names)], **attributes))
            if op != "Constant":
                values.append((name, element))
            return name

        def constant(element, *shape):
            ones = np.ones(shape, helper.tensor_dtype_to_np_dtype(element))
            return emit("Constant", [], element, value=onnx.numpy_helper.from_array(ones))

        def pick(element):
            names = [name for name, kind in values if kind == element]
            return choice(names[-3:]) if names else emit("Cast", [values[-1][0]], element, to=element)

        for _ in range(count):
            name, element = choice(choice([values, values[-3:], values[-3:]]))
            match choice(
                [
                    "shape",
                    "shape",
                    "cast",
                    "cast",
                    "unary",
                    "unary",
                    "unary",
                    "binary",
                    "binary",
                    "gather",
                    "like",
                    "if",
                    "loop",
                    "call",
                ]
            ):
                case "shape":
                    emit("Shape", [name], INT)
                case "cast":
                    emit("Cast", [name], to := choice([FLOAT, HALF, INT, BOOL]), to=to)
                case "unary":
                    floats = ["Relu", "Acos", "Elu", "Round", "Tan", "HardSwish", *["Mish"] * (self.opset >= 18)]
                    emit(choice({INT: ["Abs", "Identity"], BOOL: ["Not"]}.get(element, floats)), [name], element)
                case "binary" if element != BOOL:
                    emit(choice(["Add", "Max"]), [name, choice([pick(element), constant(element, 1)])], element)
                case "gather":
                    emit("Gather", [constant(FLOAT, choice([100, 101])), pick(INT)], FLOAT)
                case "like":
                    emit("CastLike", [name, (other := choice(values))[0]], other[1])
                case "if" if depth < 2:
                    branches = {side: self.subgraph(values, depth, FLOAT) for side in ("then_branch", "else_branch")}
                    emit("If", [pick(BOOL)], FLOAT, **branches)
                case "loop" if depth < 2:
                    inputs = [(next(self.names), kind) for kind in (INT, BOOL, element)]
                    body = self.subgraph(values, depth, element, inputs, inputs[1:2])
                    emit("Loop", [constant(INT), "", name], element, body=body)
                case "call" if depth < 2 and self.with_functions:
                    inner = [("p", element)]
                    body = self.nodes(inner, self.random.randint(1, 5), depth + 1)
                    body.append(helper.make_node("Identity", [inner[-1][0]], ["q"]))
                    function = helper.make_function("local", f"F{next(self.names)}", ["p"], ["q"], body, self.imports)
                    self.functions.append(function)
                    emit(function.name, [name], inner[-1][1], domain="local")
        return nodes
