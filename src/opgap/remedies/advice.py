"""Tries each kind of remedy on a model, in the order of the effort that it asks of the user."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import onnx

from opgap.adapt.sites import Site
from opgap.audit.models.results import Group, Prediction, Remedy
from opgap.audit.models.runtime import KEEP_LAYOUT, Runtime
from opgap.errors import OpgapError
from opgap.registry.checkout.reader import Checkout
from opgap.remedies import nodes, opsets, quantized, sessions, upstream
from opgap.remedies.case import Case
from opgap.remedies.commands import Invocation
from opgap.remedies.excerpt import Specimen
from opgap.remedies.trial import Effect, Offer, Trial

_CANNOT_APPLY = OpgapError, ValueError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError
"""A remedy that fails on a model is not offered for it. onnx raises ValueError for a damaged name or tensor."""
_PROVISOS = {Effect.SOME: "For some of the nodes: ", Effect.LOADS: "To load, though not wholly on the GPU: "}


def advise(
    model: onnx.ModelProto,
    prediction: Prediction,
    runtime: Runtime,
    invocation: Invocation,
    checkout: Checkout | None = None,
    is_adapted: bool = False,
) -> Prediction:
    """Returns the prediction with each cause's remedies. For a model that `is_adapted`, `adapt` is not among them."""
    if not (wanting := [group for group in prediction.causes if group.calls_for_advice]):
        return prediction
    try:
        specimen = Specimen.of(model, runtime)
        trial = Trial(specimen, runtime, None if model.functions else prediction).abridged(wanting)
        case = Case(model, prediction.path, list(filter(None, map(trial.own, wanting))), trial, invocation, checkout)
        exports = opsets.Exports(case)
    except _CANNOT_APPLY:
        return prediction
    if not all(map(_has_sound_attributes, trial.specimen.sites)):
        return prediction
    kinds: list[Callable[[Case], Iterator[Offer]]] = [
        sessions.set_option,
        *([] if is_adapted else [sessions.adapt]),
        sessions.use_session,
        sessions.upgrade,
        exports.offers,
        opsets.lower_ceilings,
        quantized.change_sign,
        quantized.avoid_integers,
        nodes.cast,
        nodes.change_setting,
    ]
    found: dict[Group | None, list[Offer]] = defaultdict(list)
    for kind in kinds:
        _collect(kind(case), found)
    unsettled = [group for group in case.groups if not _needs_no_patch(found[group], checkout)]
    _collect(upstream.pull_request(replace(case, groups=unsettled)), found)
    causes = (replace(group, remedies=_remedies(found[trial.own(group)])) for group in prediction.causes)
    return replace(prediction, causes=tuple(causes), gpu_opset=exports.whole)


def _has_sound_attributes(site: Site) -> bool:
    """The runtime refuses a node that lacks a required attribute or has one of another type, and no remedy mends it."""
    given, formal = site.node.attributes, site.node.schema.attributes if site.node.schema else {}
    return all(
        onnx.AttributeProto.AttributeType.Name(given[name].type) == one.type.upper()
        if name in given
        else not one.required
        for name, one in formal.items()
    )


def _collect(offers: Iterator[Offer], found: dict[Group | None, list[Offer]]) -> None:
    with suppress(*_CANNOT_APPLY):
        for offer in offers:
            found[offer.group].append(offer)


def _needs_no_patch(offers: Sequence[Offer], checkout: Checkout | None) -> bool:
    """The provider has the kernel already if an option turns it on. So has upstream, if a later release does."""
    solving = [offer.remedy for offer in offers if offer.effect is Effect.SOLVED]
    kinds = {remedy.kind for remedy in solving if remedy.value != "=".join(KEEP_LAYOUT)}
    return "option" in kinds or ("upgrade" in kinds and not checkout)


def _remedies(offers: Sequence[Offer]) -> tuple[Remedy, ...]:
    """A kernel by hand is named only if no later release has one, and no other quantization avoids it."""
    kinds = {offer.remedy.kind for offer in offers if offer.effect is Effect.SOLVED}
    shown = (offer for offer in offers if offer.remedy.kind != "kernel" or not kinds & {"upgrade", "quantize"})
    return tuple(map(_qualified, shown))


def _qualified(offer: Offer) -> Remedy:
    remedy = offer.remedy
    if proviso := _PROVISOS.get(offer.effect):
        return replace(remedy, text=proviso + remedy.text[0].lower() + remedy.text[1:])
    return remedy
