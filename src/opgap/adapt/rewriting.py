"""Finds the opset at which a whole model costs least, rewrites the model for it, and lists what changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import onnx

from opgap.adapt import choice, inlining, weights
from opgap.adapt.choice import Choice, Chooser, Kernels, RuledOutError, total
from opgap.adapt.entry import Entry
from opgap.adapt.lowering import OLDEST_OPSET
from opgap.adapt.sites import Site, sites_of
from opgap.audit.models import files, functions
from opgap.audit.models.graph import domain_name
from opgap.audit.models.loading import Loader
from opgap.audit.models.predict import predict
from opgap.audit.models.results import CauseKind, Placement, Prediction
from opgap.audit.models.runtime import Runtime
from opgap.errors import OpgapError
from opgap.outputs import OverwriteError
from opgap.page import code, count
from opgap.registry.model import ONNX


class Rewritten(NamedTuple):
    changes: list[Entry]
    """There are none if nothing helps."""
    choices: list[Choice]
    obstacle: str | None = None
    """This says what ruled out a lower opset."""


@dataclass(frozen=True)
class Adaptation:
    model: onnx.ModelProto
    runtime: Runtime
    changes: tuple[Entry, ...]
    before: Prediction
    after: Prediction
    notes: tuple[str, ...] = ()


def adapt_file(source: Path, output: Path, runtime: Runtime) -> Adaptation:
    try:
        result = adapt(files.read(source), runtime)
    except OverwriteError:
        raise
    except (OpgapError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise OpgapError(f"{source}: {error}") from error
    notes = weights.write(result.model, source.parent, output)
    before, after = replace(result.before, path=str(source)), replace(result.after, path=str(output))
    return replace(result, before=before, after=after, notes=(*result.notes, *notes))


def adapt(model: onnx.ModelProto, runtime: Runtime) -> Adaptation:
    """Changes `model` in place, since its weights may be too large to copy. They stay as they are."""
    before = predict(model, runtime)
    light = weights.without_weights(model)
    declared = _declare_output_shapes(model, light)
    if error := weights.checker_error(light):
        raise OpgapError(f"it does not pass ONNX's checker: {error}")
    if before.loads and not _gaps(before)[1]:
        return Adaptation(model, runtime, declared, before, before)
    changes, _, obstacle = rewrite(light, runtime)
    after, notes = before, []
    if changes and (error := weights.checker_error(light)):
        changes, notes = [], [f"A rewritten model did not pass ONNX's checker: {error}"]
    # Each node was judged alone. The whole model has the last word, for it also decides what is shape arithmetic.
    elif changes and _gaps(predict(light, runtime)) < _gaps(before):
        weights.take_nodes(model, light)
        after = predict(model, runtime)
    else:
        changes = []
    if obstacle and any(group.cause.kind in (CauseKind.VERSION, CauseKind.CEILING) for group in after.causes):
        notes.append(obstacle)
    return Adaptation(model, runtime, (*declared, *changes), before, after, tuple(notes))


def is_adaptable(model: onnx.ModelProto) -> bool:
    """Whether `adapt` takes the model."""
    light = weights.without_weights(model)
    _declare_output_shapes(light, light)
    return weights.checker_error(light) is None


def _declare_output_shapes(model: onnx.ModelProto, light: onnx.ModelProto) -> tuple[Entry, ...]:
    """The runtime loads a model whose outputs have no shape, and the checker refuses it."""
    shapeless = [index for index, one in enumerate(model.graph.output) if not one.type.tensor_type.HasField("shape")]
    inferred = onnx.shape_inference.infer_shapes(light).graph.output if shapeless else ()
    found = [index for index in shapeless if inferred[index].type.tensor_type.HasField("shape")]
    for index in found:
        model.graph.output[index].CopyFrom(inferred[index])
        light.graph.output[index].CopyFrom(inferred[index])
    return (Entry("shapes", f"The shape of {count(len(found), 'output')} is declared."),) if found else ()


def _gaps(prediction: Prediction) -> tuple[int, int]:
    """How many nodes stop the model from loading, and how many of all its nodes fall into a gap."""
    nodes = list(prediction.every_node())
    refused = sum(node.placement is Placement.NONE for node in nodes) + (0 if prediction.loads else 1)
    return refused, sum(node.falls_back for node in nodes)


def rewrite(model: onnx.ModelProto, runtime: Runtime, kernels: Kernels | None = None) -> Rewritten:
    """Rewrites a model in place. Its own functions become plain nodes even if nothing else changes."""
    inlined = inline_functions(model, runtime)
    imports = [one for one in model.opset_import if domain_name(one.domain) == ONNX]
    if not imports:
        return Rewritten([], [])
    opset, sites = imports[-1].version, sites_of(model, runtime)
    target, choices, obstacle = _best_opset(sites, opset, runtime, kernels)
    changes = list(_replacements(sites, choices))
    if choices:
        choice.apply(model.graph, iter(choices), inlining.unused_prefixes(model))
    if target != opset:
        changes.insert(0, Entry("opset", f"The opset is lowered from {opset} to {target}."))
        for one in imports:
            one.version = target
    newest = runtime.ceiling.ir_version
    if newest and model.ir_version > newest >= onnx.helper.find_min_ir_version_for(model.opset_import, True):
        changes.append(Entry("ir-version", f"The IR version is lowered from {model.ir_version} to {newest}."))
        model.ir_version = newest
    if changes and inlined:
        changes.append(Entry("functions", f"The model's {count(inlined, 'function')} became plain nodes."))
    return Rewritten(changes, choices, obstacle)


def inline_functions(model: onnx.ModelProto, runtime: Runtime) -> int:
    """Each call may have other types, so each needs nodes of its own. Returns how many functions there were."""
    found = functions.local_functions(model)
    called = {
        key: one for key, one in found.items() if not runtime.schema(key[0], key[1], runtime.opsets.get(key[0], 0))
    }
    if found:
        Loader(model, runtime).load()  # This refuses functions that call themselves, or that expand without bound.
        inlining.inline_functions(model.graph, called, inlining.unused_prefixes(model))
        imported = {domain_name(one.domain) for one in model.opset_import}
        more = {one.domain: one for function in found.values() for one in function.opset_import}
        model.opset_import.extend(one for one in more.values() if domain_name(one.domain) not in imported)
        del model.functions[:]
    return len(found)


def _best_opset(
    sites: Sequence[Site], opset: int, runtime: Runtime, kernels: Kernels | None
) -> tuple[int, list[Choice], str | None]:
    """The newest opset among those of least cost, its choices, and a note on what ruled out a lower one."""
    chooser = Chooser(runtime, opset, kernels)
    found: dict[int, list[Choice]] = {}
    obstacles: dict[int, RuledOutError] = {}
    for target in range(min(opset, runtime.opsets[ONNX]), min(opset, OLDEST_OPSET) - 1, -1):
        try:
            found[target] = chooser.choose(sites, target)
        except RuledOutError as error:
            obstacles[target] = error
        if target in found and not any(total([one.cost for one in found[target]])):
            break
    best = min(found, key=lambda target: total([one.cost for one in found[target]]), default=opset)
    choices = found.get(best, [])
    lower = next((target for target in obstacles if target < best), None)
    if lower is None:
        return best, choices, None
    node = obstacles[lower].site.node
    return best, choices, f"Opset {lower} is ruled out by {code(node.label)}: {obstacles[lower]}."


def _replacements(sites: Sequence[Site], choices: Sequence[Choice]) -> Iterator[Entry]:
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for site, chosen in zip(sites, choices, strict=False):
        if replacement := chosen.replacement:
            text = f"{site.node.op} {replacement.text}"
            if replacement.kind == "cast" and any(inner.replacement for inner in chosen.inner):
                text += ", as its function body"
            grouped[replacement.kind, f"{text}."].append("/".join([*site.node.scope, site.node.label]))
    return (Entry(kind, text, tuple(labels)) for (kind, text), labels in grouped.items())
