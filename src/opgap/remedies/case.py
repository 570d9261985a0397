"""What every kind of remedy is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from opgap.audit.models.results import Group, Placement, Remedy
from opgap.page import code_of_command
from opgap.registry.checkout.reader import Checkout
from opgap.remedies.commands import Invocation
from opgap.remedies.trial import Trial


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    """This is the user's own model, which no remedy may change."""
    path: str
    groups: Sequence[Group]
    """These are the causes that call for advice."""
    trial: Trial
    invocation: Invocation
    checkout: Checkout | None

    @property
    def gaps(self) -> list[Group]:
        """The groups whose nodes leave the GPU, or do not load. The others run as their function bodies."""
        return [group for group in self.groups if group.placement is not Placement.EXPANDED]


def with_commands(kind: str, text: str, value: str | int, *steps: tuple[str, str]) -> Remedy:
    """Each step is a phrase and its command. They come last, as each command is shown on a line of its own."""
    sentences = [text, *(f"{phrase}: {code_of_command(command)}" for phrase, command in steps)]
    return Remedy(kind, " ".join(filter(None, sentences)), value, tuple(command for _, command in steps))
