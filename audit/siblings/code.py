"""Finds the code that a kernel can reach by name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from opgap.cpp.entities import Entity, Form, entities
from opgap.cpp.expanded import ExpandedFile, expand_file
from opgap.cpp.macros import Macro
from opgap.cpp.preprocessor import Preprocessor
from opgap.registry.checkout import conventions

if TYPE_CHECKING:
    from opgap.audit.siblings.trace import Trace

SOURCE_SUFFIXES = (".cc", ".cpp", ".cu")
_PLUMBING = re.compile(r"/(?:providers|contrib_ops)/[^/]+/(?:plugin/.*|[^/]+)$")
_SHARED_CODE = re.compile(r"onnxruntime/core/(?:providers/cpu/[^/]+|util)/")
_MAX_FILE_BYTES = 2**20
"""A larger file is a table or an embedded binary, and holds no kernel's code."""


def is_plumbing(path: str) -> bool:
    """Operators live in a provider's subfolders, and its top level serves them all."""
    return bool(_PLUMBING.search(path))


class ProviderCode:
    """This is one provider's C++ and CUDA. A file is expanded when a kernel first needs it."""

    def __init__(self, preprocessor: Preprocessor, folder: str) -> None:
        self._preprocessor = preprocessor
        self._folders = tuple(f"{top}/{folder}/" for top in (conventions.PROVIDERS_FOLDER, conventions.CONTRIB_FOLDER))
        self._entities: dict[str, list[Entity]] = {}
        self._scopes: dict[str, Scope] = {}
        self.traces: dict[object, Trace] = {}
        """The ranges of an operator mostly share one class, which is followed once."""
        self._definers: dict[str, list[str]] = {}

    def entities(self, path: str) -> list[Entity]:
        if path not in self._entities:
            self._entities[path] = entities(expand_file(self._preprocessor, path, self._expands))
        return self._entities[path]

    def is_own(self, entity: Entity) -> bool:
        return entity.file.source.path.startswith(self._folders)

    def sees(self, unit: str, path: str) -> bool:
        """Tell whether compiling the source file `unit` reads `path`."""
        return path == unit or path in self._preprocessor.unit(unit).includes

    def absent_headers(self, unit: str) -> list[str]:
        """Return the operators' headers that a source file includes and the tree lacks. Others are a third party's."""
        missing = (include.path for include in self._preprocessor.unit(unit).missing)
        return [path for path in missing if path.startswith("core/providers/") or "_impl." in path]

    def has_class(self, unit: str, words: Collection[str]) -> bool:
        """Tell whether one of the words is declared in a source file's scope, or is a class of the framework."""
        declared = re.compile(rf"\b(?:class|struct)\s+(?:{'|'.join(map(re.escape, words))})\s*[:{{]")
        framework = (one for path, one in self._preprocessor.unit(unit).includes.items() if "/framework/" in path)
        return not self.scope(unit).by_name.keys().isdisjoint(words) or any(
            declared.search(one.code) for one in framework
        )

    def scope(self, path: str) -> "Scope":
        """The scope has a file, its headers, and the source files that are named like those."""
        if path not in self._scopes:
            (scope := Scope(self)).add([path])
            self._scopes[path] = scope
        return self._scopes[path]

    def neighbours(self, path: str) -> list[str]:
        if not path.endswith(SOURCE_SUFFIXES):
            stem = posixpath.splitext(path)[0]
            is_own = path.startswith(self._folders) and not is_plumbing(path)
            return [stem + suffix for suffix in SOURCE_SUFFIXES if is_own and stem + suffix in self._sources]
        includes = self._preprocessor.unit(path).includes
        return [one for one in includes if one.startswith(self._folders) or _SHARED_CODE.match(one)]

    def definers(self, name: str) -> list[str]:
        """Return the source files whose text seems to define or instantiate a function."""
        if name not in self._definers:
            pattern = re.compile(rf"(?m)^ *(?:template.*? )?(?!return|else)[\w:]+ +(?:\w+::)*{name}\s*[<(]")
            texts = ((path, self._preprocessor.tree.read(path) or "") for path in self._sources)
            self._definers[name] = [path for path, text in texts if name in text and pattern.search(text)]
        return self._definers[name]

    @cached_property
    def _sources(self) -> dict[str, None]:
        tree = self._preprocessor.tree
        paths = (*tree.walk(self._folders[0].rstrip("/")), *tree.walk("onnxruntime/core/util"))
        small = (path for path in paths if path in tree.overlay or (tree.root / path).stat().st_size < _MAX_FILE_BYTES)
        return dict.fromkeys(
            path for path in small if path.endswith(SOURCE_SUFFIXES) and conventions.PLUGIN_FOLDER not in path
        )

    def _expands(self, macro: Macro) -> bool:
        """The framework's macros, such as ORT_ENFORCE, choose no code by type."""
        path = macro.source.path
        return bool(path.startswith(self._folders) or _SHARED_CODE.match(path)) and not conventions.is_kept(macro.name)


class Scope:
    """This indexes the entities of some files. The members of a class are found by their own names too."""

    def __init__(self, code: ProviderCode) -> None:
        self.code = code
        self.by_name: dict[str, list[Entity]] = defaultdict(list)
        self.by_owner: dict[str, list[Entity]] = defaultdict(list)
        """These are the members that are written outside their class."""
        self.classes: set[str] = set()
        self.type_names = {"decltype"}
        """These are the names of all template parameters and aliases, any of which may stand for the element type."""
        self._paths: set[str] = set()

    def add(self, paths: Iterable[str]) -> None:
        queue = list(paths)
        for path in queue:
            if path not in self._paths:
                found = self.code.entities(path)
                queue += self.code.neighbours(path)
                self._paths.add(path)
                if found:
                    self.type_names.update(_type_names(found[0].file))
                for entity in found:
                    self.by_owner[entity.owner].append(entity)
                    self._index(entity)

    def _index(self, entity: Entity) -> None:
        self.by_name[type_control_key(entity.file.words, entity.whole.start) or entity.name].append(entity)
        if entity.members is not None:
            self.classes.add(entity.name)
            for member in entity.members:
                if member.form is not Form.MACRO:
                    self._index(member)


def _type_names(file: ExpandedFile) -> Iterator[str]:
    for index, word in enumerate(file.words):
        if word in ("typename", "class", "using"):
            name = index + 2 if file.word(index + 1) == "..." else index + 1
            if file.word(name + 1) in (",", ">", "="):
                yield file.words[name]
        elif word == "typedef":
            yield next((file.words[one - 1] for one in file.level(index, index + 100) if file.words[one] == ";"), word)


def type_control_key(words: list[str], index: int) -> str | None:
    """The macro that specifies a list of default types, and those that use the list, share this name."""
    macro = conventions.TYPE_CONTROL.fullmatch(words[index]) if conventions.KEPT_HINT in words[index] else None
    if not macro or macro["kind"] == "REQUIRED":
        return None
    count = 5 if macro["all_opsets"] else 6
    return " ".join(words[index + 2 : index + 2 + 2 * count : 2])
