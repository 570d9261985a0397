"""Cast and CastLike. Their node cases hold values that most other types leave undefined."""

from opgap.conformance.compare import Accuracy
from opgap.conformance.samples import Sample
from opgap.conformance.suites.suite import Draw, Suite, UndefinedError
from opgap.conformance.values import code, dtype, is_integer, limits


def _sweep(draw: Draw) -> Sample:
    """An odd number of values that both types hold."""
    if "string" in draw.types.values():  # The text of a number is not fixed.
        raise UndefinedError
    kinds = [dtype(name) for name in draw.types.values()]
    most = min([4, *(limits(kind).max for kind in kinds if is_integer(kind))])
    values = [value for value in (0, 1, 2, 4) if value <= most and (value or "float8e8m0" not in draw.types.values())]
    x = draw.typed(0, draw.rng.choice(values, (3, 5)))
    return draw.node(x, draw.typed(1, [1])) if len(draw.schema.inputs) > 1 else draw.node(x, to=code(draw.types["T2"]))


SUITES = dict.fromkeys(("Cast", "CastLike"), Suite(_sweep, 1, accuracy=Accuracy.EXACT, retypes=False))
