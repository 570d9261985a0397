"""Writes a call for other versions: with the same macro, with a twin that the file has, or with a new twin.

A twin is never trusted for its name. It is expanded, and must give the same kernels and nothing else.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from opgap.cpp.macros import Expander, Macro, split_arguments
from opgap.cpp.preprocessor import leads_to
from opgap.cpp.source import SourceError, spell
from opgap.edits import Edit, apply, indentation, line_end
from opgap.registry.checkout import conventions
from opgap.rewrite.calls import Versions, Written, calls_passing, continued, logical, tokens_of
from opgap.rewrite.constraints import Retyping
from opgap.rewrite.expansion import Kernel, kernels_and_code
from opgap.rewrite.plan import ShapeError
from opgap.templates import Templates

_NEW_PARAMETERS = "startver", "endver"


@dataclass(frozen=True)
class Expansion:
    kernels: Counter[Kernel]
    """The kernels of one range, each without its versions."""
    rest: tuple[object, ...]
    """All else: kernels of other ranges, and code such as the body of ComputeInternal."""


@dataclass
class Twins:
    """Calls for one operator, at a place where `macros` are defined. New macros collect in `definitions`."""

    op: str
    macros: Mapping[str, Macro]
    templates: Templates
    defines: bool
    """The calls define kernels, so their other code must not be repeated. If not, that code is part of each."""
    definitions: list[Edit] = field(default_factory=list)

    def expand(self, text: str, versions: Versions) -> Expansion:
        kernels, code = kernels_and_code(Expander(self.macros, conventions.is_kept).expand(tokens_of(text)))
        others = [(own, kernel) for own, kernel in kernels if own != versions]
        return Expansion(Counter(kernel for own, kernel in kernels if own == versions), (*others, *code))

    def moved(self, call: Written, versions: Versions, retyping: Retyping) -> str:
        """The call itself for other versions. Whatever else it expands to comes along."""
        if conventions.form(call.macro):
            return self.alone(call, versions, retyping)
        old = self.expand(call.text(), call.versions)
        if (versions[1] is None) == (call.versions[1] is None) and not retyping.renamed_at:
            text = self._render(call, call.macro, versions)
            if self.expand(text, versions) == old:
                return text
        if old.rest:
            raise ShapeError(
                call.span, f"{call.macro} also expands to other code, which the new range cannot take along"
            )
        return self.alone(call, versions, retyping)

    def alone(self, call: Written, versions: Versions, retyping: Retyping | None = None) -> str:
        """A call that gives the kernels of `call` for other versions, and none of its other code."""
        if form := conventions.form(call.macro):
            if retyping and form.defines:
                call = replace(call, after=retyping.rewrite(call.after))
            name = form.versioned_name if versions[1] else form.name.replace("VERSIONED_", "")
            return self._render(call, name, versions)
        if retyping and retyping.renamed_at:
            return self._new_twin(call, versions, retyping)
        return self._existing_twin(call, versions) or self._new_twin(call, versions, None)

    def _render(self, call: Written, macro: str, versions: Versions) -> str:
        before, after = call.arguments_for(macro)
        values = {"op": self.op, "macro": macro, "before": before, "after": after, "since": versions[0]}
        if versions[1]:
            return self.templates.render("cpp/versioned.j2", **values, until=versions[1])
        return self.templates.render("cpp/unversioned.j2", **values)

    def _existing_twin(self, call: Written, versions: Versions) -> str | None:
        old = self.expand(call.text(), call.versions)
        wanted = Expansion(old.kernels, () if self.defines else old.rest)
        home = self.macros[call.macro].source
        names = [
            name
            for name, macro in self.macros.items()
            if macro.source.path in (home.path, call.span.file) and leads_to(name, self.macros, conventions.is_kept)
        ]
        for name in sorted(names, key=lambda name: -SequenceMatcher(None, call.macro, name).ratio()):
            try:
                if self.expand(replace(call, macro=name, versions=versions).text(), versions) == wanted:
                    return self._render(call, name, versions)
            except SourceError:
                continue  # It takes another number of arguments.
        return None

    def _new_twin(self, call: Written, versions: Versions, retyping: Retyping | None) -> str:
        macro = self.macros[call.macro]
        parameters = macro.parameters or []
        index = len(_arguments(call.before))
        width = 1 + bool(call.versions[1])
        if "__VA_ARGS__" in parameters[: index + width] or len(parameters) < index + width:
            raise ShapeError(call.span, f"{macro.name} has no parameter of its own for the version")
        old: Versions = parameters[index], parameters[index + 1] if call.versions[1] else None
        others = [*parameters[:index], *parameters[index + width :]]
        # A version that also chooses the class or the builder stays the old one, in a parameter of its own.
        kept = {str(old[side]): str(call.versions[side]) for side in range(width) if self._shapes_kernels(call, side)}
        start, end = (_unused(name, (macro.words - {*old}) | {*kept}) for name in _NEW_PARAMETERS)
        new: Versions = (start, end) if versions[1] else (start if kept else old[0], None)
        inner = [one for one in calls_passing(macro, old) if self.expand(one.text(), old).kernels]
        if not inner:
            raise ShapeError(call.span, f"cannot see how {macro.name} passes its version on")
        texts = [self.alone(one, new, retyping) for one in inner]
        given = [*_arguments(call.before), *_arguments(call.after)]
        is_plain = "__VA_ARGS__" not in others and len(given) == len(others) and "#" not in texts[0]
        if self.defines and len(inner) == 1 and not conventions.form(inner[0].macro) and is_plain:
            # One inner wrapper does all the registering, so it is called directly.
            values = dict(zip([*others, *new], [*given, *versions], strict=True)) | kept
            return re.sub(r'"[^"]*"|\w+', lambda word: values.get(word[0]) or word[0], texts[0])
        name = self._twin_name(macro, versions, retyping, bool(kept))
        signature = [*others[:index], *filter(None, new), *kept, *others[index:]]
        text = self.templates.render(
            "cpp/macro.j2",
            name=name,
            parameters=["..." if parameter == "__VA_ARGS__" else parameter for parameter in signature],
            body=self._body(macro, inner, texts),
        )
        source = macro.source
        position = line_end(source.text, macro.end)
        self.definitions.append(
            Edit(source.path, position, position, "\n\n" + continued(text, source.text[macro.start : position]))
        )
        after = "".join(f", {version}" for version in kept.values()) + call.after
        return self._render(replace(call, after=after), name, versions)

    def _shapes_kernels(self, call: Written, side: int) -> bool:
        """Whether the call's first (0) or last (1) version goes into its kernels' classes or builders."""
        other: Versions = (call.versions[0], "0") if side else ("0", call.versions[1])
        changed = self.expand(replace(call, versions=other).text(), other)
        return self.defines and changed.kernels != self.expand(call.text(), call.versions).kernels

    def _body(self, macro: Macro, inner: list[Written], texts: list[str]) -> str:
        source = macro.source
        if not self.defines:
            start = macro.body[0].start
            edits = [
                Edit(source.path, one.span.start, one.span.end, text) for one, text in zip(inner, texts, strict=True)
            ]
            return logical(apply(source.text[start : macro.body[-1].end], edits, start))
        lines = [text + ";" * source.text.startswith(";", one.span.end) for one, text in zip(inner, texts, strict=True)]
        return f"\n{indentation(source.text, inner[-1].span.start) or '  '}".join(lines)

    def _twin_name(self, macro: Macro, versions: Versions, retyping: Retyping | None, keeps_version: bool) -> str:
        name = macro.name
        if versions[1] and "VERSIONED" in name:
            name += "_RANGE"
        elif versions[1]:
            name = re.sub(r"(?=_TYPED)|$", "_VERSIONED", name, count=1)
        else:
            name = re.sub(r"_VERSIONED|VERSIONED_", "", name, count=1)
        if retyping:
            name += f"_{'SINCE' if self.op in macro.words else self.op.upper()}_{retyping.renamed_at}"
        if keeps_version:
            name += "_LIKE"
        while name in self.macros or re.search(rf"#\s*define\s+{name}\b", macro.source.code):
            name += "_ONLY"
        return name


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _arguments(text: str) -> list[str]:
    """The macro arguments in a piece of an argument list."""
    return [spell(argument) for argument in split_arguments(tokens_of(f"({text})"), 0)[0] if argument]
