"""What is known of one node before it runs. A conformance sample knows everything, and a model's node only a part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opgap.registry.schemas import Schema

Shape = tuple[int | None, ...]
"""None stands for a length that is not known before the model runs."""


@dataclass(frozen=True, eq=False)
class Argument:
    """An input or an output of a node."""

    type: str
    shape: Shape | None = None
    values: NDArray[Any] | None = None
    is_non_negative: bool = False
    """The nodes that compute it give no negative number."""

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in self.type or "double" in self.type

    @property
    def may_be_empty(self) -> bool:
        return self.shape is None or not all(self.shape)

    @property
    def may_have_several(self) -> bool:
        """Whether it may have more than one element."""
        return self.shape is None or (0 not in self.shape and any(length != 1 for length in self.shape))

    @property
    def may_be_infinite(self) -> bool:
        return self.values is None or bool(np.isinf(self.values.astype(np.float64)).any())


@dataclass(frozen=True, eq=False)
class NodeFacts:
    schema: Schema
    attributes: Mapping[str, Any]
    """These are only the attributes that the node sets, as Python values."""
    inputs: Sequence[Argument | None]
    """None stands for an argument that is omitted."""
    outputs: Sequence[Argument | None]

    @property
    def data(self) -> Argument:
        """The first input, which every operator that has rules requires."""
        return self.input(0) or Argument("")

    @property
    def arguments(self) -> list[Argument]:
        return [one for one in (*self.inputs, *self.outputs) if one]

    @property
    def types(self) -> tuple[tuple[str | None, ...], tuple[str | None, ...]]:
        """The types of the inputs, and those of the outputs."""
        inputs, outputs = (tuple(one.type if one else None for one in side) for side in (self.inputs, self.outputs))
        return inputs, outputs

    def input(self, position: int) -> Argument | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def has_output(self, position: int) -> bool:
        return position < len(self.outputs) and self.outputs[position] is not None

    def setting(self, name: str) -> Any:
        """The attribute's value, or else its default, or else None."""
        default = self.schema.attributes[name].default if name in self.schema.attributes else None
        return self.attributes.get(name, default)
