"""Finds what would bring a model's nodes back to the GPU. Each remedy is applied and predicted before it is offered."""

from opgap.remedies.advice import advise
from opgap.remedies.commands import Invocation

__all__ = ["Invocation", "advise"]
