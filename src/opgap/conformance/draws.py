"""Names and answers the draws of an operator's sweeps at one schema version."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from opgap.opinfo.core import oracle, retyping
from opgap.opinfo.core.hard_draws import HardDraw
from opgap.opinfo.core.hard_sweeps import hardened
from opgap.opinfo.core.oracle import Answer
from opgap.opinfo.core.record import OpInfo, UndefinedError
from opgap.opinfo.core.samples import HARD_MARK, SWEEP_PREFIX, Sample
from opgap.opinfo.core.sweeps import Draw, random_state
from opgap.registry.model import Registration
from opgap.registry.schemas import Schema

_Compute = Callable[[], Answer | None]

_CONSTANT_MARK = "_constant"
_CONSTANTS_IN_ONE_OF = 6
"""An operator without weights repeats only one in this many of its hard draws with constants."""


def answers(
    info: OpInfo, schema: Schema, kernels: Sequence[Registration], seed: int, rounds: int
) -> Iterator[tuple[str, _Compute]]:
    """Yields the name of each draw of the plain and the hard sweep, with what computes its answer."""
    stem, bindings = f"{SWEEP_PREFIX}{info.op.lower()}", retyping.sweep_bindings(schema, kernels)
    typings = {_typing(schema, binding): binding for binding in bindings}
    if info.sweep:
        for (typing, binding), number in product(typings.items(), range(info.draws)):
            name = f"{stem}_{number}{typing}"
            yield name, partial(_answer, info.sweep, Draw, name, schema, binding, number, seed)
    hard = info.hard_sweep or (info.sweep and hardened(info.sweep, info.draws))
    if not hard or not rounds:
        return
    usual = retyping.usual_binding(schema)
    # A node that has no kernel may still run, as its function body.
    if retyping.takes(kernels, schema, usual) or (schema.has_function and not kernels):
        typings[_typing(schema, usual)] = usual
    for typing, binding in typings.items():
        for number in hard.numbers(rounds, None if binding == usual else typing):
            family = f"{stem}{HARD_MARK}{number}"
            name, twin = family + typing, family + _CONSTANT_MARK + typing
            fed = cache(partial(_answer, hard.sample, HardDraw, name, schema, binding, number, seed))
            yield name, fed
            if info.has_weights or zlib.crc32(name.encode()) % _CONSTANTS_IN_ONE_OF == 0:
                yield twin, partial(_with_constants, twin, fed, seed)


def label(binding: retyping.Binding) -> str:
    return "-".join(binding.values())


def _typing(schema: Schema, binding: retyping.Binding) -> str:
    return f"-v{schema.version}-{label(binding)}".rstrip("-")


def _answer(sweep: Callable[[Any], Sample], kind: type[Draw], *arguments: Any) -> Answer | None:
    try:
        return oracle.answer(sweep(kind(*arguments)))
    except UndefinedError:
        return None


def _with_constants(name: str, fed: _Compute, seed: int) -> Answer | None:
    """The twin of a draw has the same values, so a failure of the twin alone is due to its constants.

    Most twins store all inputs but the first, as an exporter does. The others store any part of them.
    """
    if not (answer := fed()) or len(answer.sample.inputs) < 2:
        return None
    sample, rng = answer.sample, random_state(name, seed)
    chosen = list(sample.inputs)[1:]
    if rng.randint(4) == 0:
        chosen = rng.permutation(list(sample.inputs))[: rng.randint(1, len(sample.inputs))].tolist()
    tensors = frozenset(one for one in chosen if isinstance(sample.inputs[one], np.ndarray)) - sample.optionals
    return replace(answer, sample=replace(sample, name=name, constants=tensors)) if tensors else None
