"""Writes a macro call again for other versions: with the same macro, or with a companion macro.

A companion macro expands to the same kernels as the original for another range, and to nothing else. The file may have
one already. It is never trusted for its name, but is expanded and compared. If none fits, a new one is defined.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import NamedTuple

from opgap.cpp.macros import Expander, Macro, split_arguments
from opgap.cpp.preprocessor import leads_to
from opgap.cpp.source import SourceError, spell
from opgap.edits import Edit, apply, indentation, line_end
from opgap.registry.checkout import conventions
from opgap.rewrite import calls
from opgap.rewrite.calls import UneditableError, VersionArguments, WrittenCall
from opgap.rewrite.constraints import Carryover
from opgap.rewrite.expansion import ExpandedKernel, uses_and_code
from opgap.templates import Templates

_NEW_PARAMETERS = "startver", "endver"


class Expansion(NamedTuple):
    kernels: Counter[ExpandedKernel]
    """These are the kernels of the call's own range."""
    rest: tuple[object, ...]
    """The rest is kernels of other ranges, and code such as the body of ComputeInternal."""


@dataclass
class CallWriter:
    """This writes one operator's calls at a place where `macros` are defined. New macros collect in `definitions`."""

    op: str
    macros: Mapping[str, Macro]
    templates: Templates
    defines: bool
    """If the calls define kernels, their other code must not be repeated. If not, that code is part of each call."""
    definitions: list[Edit] = field(default_factory=list)

    def expand(self, call: WrittenCall) -> Expansion:
        return self._expand_text(call.text(), call.versions)

    def capped(self, call: WrittenCall, cap: int) -> str:
        return self.kernels_only(call, (call.versions[0], str(cap)))

    def with_other_code(self, call: WrittenCall, versions: VersionArguments, carryover: Carryover) -> str:
        """Return a call for other versions that also expands to whatever else `call` does."""
        if conventions.form(call.macro):
            return self.kernels_only(call, versions, carryover)
        old = self.expand(call)
        if (versions[1] is None) == (call.versions[1] is None) and not carryover.renamed_at:
            text = self._render(call, call.macro, versions)
            if self._expand_text(text, versions) == old:
                return text
        if old.rest:
            message = f"{call.macro} also expands to other code, which the new range cannot take along"
            raise UneditableError(call.span, message)
        return self.kernels_only(call, versions, carryover)

    def kernels_only(self, call: WrittenCall, versions: VersionArguments, carryover: Carryover | None = None) -> str:
        """Return a call that gives the kernels of `call` for other versions, and none of its other code."""
        if form := conventions.form(call.macro):
            if carryover and form.defines:
                call = replace(call, after=carryover.rewrite(call.after))
            name = form.versioned_name if versions[1] else form.name.replace("VERSIONED_", "")
            return self._render(call, name, versions)
        if carryover and carryover.renamed_at:
            return self._new_companion(call, versions, carryover)
        return self._existing_companion(call, versions) or self._new_companion(call, versions, None)

    def _expand_text(self, text: str, versions: VersionArguments) -> Expansion:
        uses, code = uses_and_code(Expander(self.macros, conventions.is_kept).expand(calls.tokens_of(text)))
        others = [use for use in uses if use.versions != versions]
        return Expansion(Counter(use.kernel for use in uses if use.versions == versions), (*others, *code))

    def _render(self, call: WrittenCall, macro: str, versions: VersionArguments) -> str:
        before, after = call.arguments_for(macro)
        return calls.render_range(self.templates, "cpp", *versions, op=self.op, macro=macro, before=before, after=after)

    def _existing_companion(self, call: WrittenCall, versions: VersionArguments) -> str | None:
        old = self.expand(call)
        wanted = Expansion(old.kernels, () if self.defines else old.rest)
        files = self.macros[call.macro].source.path, call.span.file
        nearby = (name for name, macro in self.macros.items() if macro.source.path in files)
        names = [name for name in nearby if leads_to(name, self.macros, conventions.is_kept)]
        for name in sorted(names, key=lambda name: -SequenceMatcher(None, call.macro, name).ratio()):
            try:
                if self.expand(replace(call, macro=name, versions=versions)) == wanted:
                    return self._render(call, name, versions)
            except SourceError:
                continue  # This macro takes another number of arguments.
        return None

    def _new_companion(self, call: WrittenCall, versions: VersionArguments, carryover: Carryover | None) -> str:
        macro = self.macros[call.macro]
        parameters = macro.parameters or []
        index = len(_arguments(call.before))
        width = 2 if call.versions[1] else 1
        if "__VA_ARGS__" in parameters[: index + width] or len(parameters) < index + width:
            raise UneditableError(call.span, f"{macro.name} has no parameter of its own for the version")
        old: VersionArguments = parameters[index], parameters[index + 1] if call.versions[1] else None
        others = [*parameters[:index], *parameters[index + width :]]
        # A version that also chooses the class or the builder stays the old one, in a parameter of its own.
        kept = {str(old[side]): str(call.versions[side]) for side in range(width) if self._chooses_kernel(call, side)}
        start, end = (_unused(name, (macro.words - {*old}) | {*kept}) for name in _NEW_PARAMETERS)
        new: VersionArguments = (start, end) if versions[1] else (start if kept else old[0], None)
        inner = [one for one in calls.calls_passing(macro, old) if self.expand(one).kernels]
        if not inner:
            raise UneditableError(call.span, f"cannot see how {macro.name} passes its version on")
        texts = [self.kernels_only(one, new, carryover) for one in inner]
        given = [*_arguments(call.before), *_arguments(call.after)]
        is_plain = "__VA_ARGS__" not in others and len(given) == len(others) and "#" not in texts[0]
        if self.defines and len(inner) == 1 and not conventions.form(inner[0].macro) and is_plain:
            # One inner wrapper does all the registering, so it is called directly.
            values = dict(zip([*others, *new], [*given, *versions], strict=True)) | kept
            return re.sub(r'"[^"]*"|\w+', lambda word: values.get(word[0]) or word[0], texts[0])
        name = self._companion_name(macro, bool(versions[1]), carryover, bool(kept))
        signature = [*others[:index], *filter(None, new), *kept, *others[index:]]
        signature = ["..." if parameter == "__VA_ARGS__" else parameter for parameter in signature]
        text = self.templates.render(
            "cpp/macro.j2", name=name, parameters=signature, body=self._body(macro, inner, texts)
        )
        position = line_end(macro.source.text, macro.end)
        text = calls.with_backslashes(text, macro.source.text[macro.start : position])
        self.definitions.append(Edit(macro.source.path, position, position, f"\n\n{text}"))
        after = "".join(f", {version}" for version in kept.values()) + call.after
        return self._render(replace(call, after=after), name, versions)

    def _chooses_kernel(self, call: WrittenCall, side: int) -> bool:
        """Tell whether the call's first (0) or last (1) version goes into its kernels' classes or builders."""
        other: VersionArguments = (call.versions[0], "0") if side else ("0", call.versions[1])
        return self.defines and self.expand(replace(call, versions=other)).kernels != self.expand(call).kernels

    def _body(self, macro: Macro, inner: list[WrittenCall], texts: list[str]) -> str:
        """Return the body of a companion of `macro`, in which each text takes the place of an inner call."""
        text, start = macro.source.text, macro.body[0].start
        edits = [Edit.replacing(one.span, new) for one, new in zip(inner, texts, strict=True)]
        if not self.defines:
            return calls.without_backslashes(apply(text[start : macro.body[-1].end], edits, start))
        lines = [f"{edit.text};" if text.startswith(";", edit.end) else edit.text for edit in edits]
        return f"\n{indentation(text, edits[-1].start) or '  '}".join(lines)

    def _companion_name(self, macro: Macro, is_capped: bool, carryover: Carryover | None, keeps_version: bool) -> str:
        name = macro.name
        if is_capped and "VERSIONED" in name:
            name += "_RANGE"
        elif is_capped:
            name = re.sub(r"(?=_TYPED)|$", "_VERSIONED", name, count=1)
        else:
            name = re.sub(r"_VERSIONED|VERSIONED_", "", name, count=1)
        if carryover:
            name += f"_{'SINCE' if self.op in macro.words else self.op.upper()}_{carryover.renamed_at}"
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
    """Split a piece of an argument list into its arguments."""
    return [spell(argument) for argument in split_arguments(calls.tokens_of(f"({text})"), 0)[0] if argument]
