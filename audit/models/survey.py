"""Predictions for many files, and the gaps that they fall into."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import onnx

from opgap.audit import coverage
from opgap.audit.gaps import Gap, Kind
from opgap.audit.models import files
from opgap.audit.models.predict import predict
from opgap.audit.models.results import GAPS, Cause, CauseKind, Group, Placement, Prediction, Verification
from opgap.audit.models.runtime import Runtime
from opgap.errors import OpgapError
from opgap.outputs import OverwriteError

Verifier = Callable[[onnx.ModelProto, Runtime], Verification]
Advisor = Callable[[onnx.ModelProto, Prediction], Prediction]


@dataclass(frozen=True)
class Survey:
    runtime: Runtime
    models: tuple[Prediction, ...]
    unreadable: tuple[tuple[str, str], ...]
    """The path of each file that was left out, and what is wrong with it."""

    @property
    def notes(self) -> tuple[str, ...]:
        return self.runtime.notes

    def require_all(self) -> None:
        if self.unreadable:
            raise OpgapError("\n".join(f"{path}: {problem}" for path, problem in self.unreadable))


def survey(
    paths: Iterable[files.ModelPath], runtime: Runtime, verifier: Verifier | None = None, advisor: Advisor | None = None
) -> Survey:
    """One bad file does not cost the others their report. It is an error only if none is left."""
    models, unreadable = [], []
    for path in files.find(paths):
        try:
            model = files.read(path)
            prediction = predict(model, runtime, str(path))
        except OverwriteError:
            raise
        except OpgapError as error:
            unreadable.append((str(path), str(error)))
            continue
        prediction = advisor(model, prediction) if advisor else prediction
        models.append(replace(prediction, verification=verifier(model, runtime)) if verifier else prediction)
    result = Survey(runtime, tuple(models), tuple(unreadable))
    if not models:
        result.require_all()
    return result


@dataclass(frozen=True)
class Impact:
    """What one gap does to the models."""

    models: tuple[str, ...] = ()
    """The models that have a node in the gap."""
    hurt: int = 0
    """The number of those models in which such a node leaves the GPU, and is not just expanded."""
    nodes: int = 0
    copies: int = 0

    @property
    def rank(self) -> tuple[int, ...]:
        return -self.hurt, -len(self.models), -self.copies, -self.nodes


@dataclass(frozen=True)
class Ranking:
    survey: Survey
    gaps: tuple[tuple[Gap, Impact], ...]
    """The gaps that a model falls into, the worst first."""
    others: tuple[tuple[Cause, Impact], ...]
    """What else keeps nodes off the GPU, such as a contrib operator or an attribute."""

    def impact(self, gap: Gap) -> Impact:
        return next((impact for one, impact in self.gaps if one is gap), Impact())


def rank(gaps: Sequence[Gap], found: Survey) -> Ranking:
    hits: dict[int | Cause, list[tuple[str, Group]]] = defaultdict(list)
    for model in found.models:
        for group in model.causes:
            index = next((index for index, gap in enumerate(gaps) if _explains(gap, group.cause)), None)
            if index is not None or any(node.falls_back for node in group.nodes):
                hits[group.cause if index is None else index].append((model.path, group))
    ranked = sorted(((key, _impact(listed)) for key, listed in hits.items()), key=lambda pair: pair[1].rank)
    return Ranking(
        found,
        tuple((gaps[key], impact) for key, impact in ranked if isinstance(key, int)),
        tuple((key, impact) for key, impact in ranked if isinstance(key, Cause)),
    )


def _explains(gap: Gap, cause: Cause) -> bool:
    if (gap.domain, gap.op) != (cause.domain, cause.op) or cause.kind not in GAPS or cause.kind is CauseKind.ATTRIBUTE:
        return False
    missing = next((one for one in gap.missing if one.version == cause.version), None)
    if missing is None or cause.kind is not CauseKind.TYPE:
        return missing is not None
    lacking = coverage.union([missing.types, *missing.combinations])
    return gap.kind is Kind.TYPE and any(one in types for _, one in cause.types for types in lacking.values())


def _impact(hits: Sequence[tuple[str, Group]]) -> Impact:
    return Impact(
        models=tuple(dict.fromkeys(path for path, _ in hits)),
        hurt=len({path for path, group in hits if group.placement is not Placement.EXPANDED}),
        nodes=sum(len(group.nodes) for _, group in hits),
        copies=sum(group.copies for _, group in hits),
    )
