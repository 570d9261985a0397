"""Spells the commands of remedies, so that each concerns the source, provider and options that the user gave."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from opgap.page import command_line
from opgap.registry.checkout.reader import Flags
from opgap.registry.options import Options


@dataclass(frozen=True)
class Invocation:
    """The arguments of the command that asks for advice. None stands for a default."""

    source: str | None = None
    provider: str | None = None
    opset: int | str | None = None
    flags: Flags = field(default_factory=dict)
    options: Options = field(default_factory=dict)
    optimizes: bool = True

    def model(self, path: str) -> str:
        rest = [*_option("--opset", self.opset), *([] if self.optimizes else ["--no-optimize"])]
        return command_line(["opgap", "model", _path(path), *self._source_words(), *rest])

    def adapt(self, path: str, weight_files: Iterable[str]) -> str:
        """The new model goes into the current folder, unless its weights would then have to be copied."""
        home = Path(path).parent
        has_weights = any(os.path.lexists(home / name) for name in weight_files)
        folder = home if has_weights and os.access(home, os.W_OK) else Path()
        names = (f"{Path(path).stem}-adapted{number if number > 1 else ''}.onnx" for number in count(1))
        output = next(folder / name for name in names if not os.path.lexists(folder / name))
        return command_line(["opgap", "adapt", _path(path), "--output", _path(str(output)), *self._source_words()])

    def run(self, path: str) -> str:
        return command_line(["opgap", "run", _path(path), *_option("--source", self.source and _path(self.source))])

    def explain(self, op: str) -> str:
        source = [_path(self.source)] if self.source else []
        rest = [*_option("--provider", self.provider), *_option("--opset", self.opset), *self.settings]
        return command_line(["opgap", "explain", op, *source, *rest])

    @property
    def settings(self) -> list[str]:
        """The words for the provider options and the build flags."""
        words = [word for key, value in self.options.items() for word in ("--option", f"{key}={value}")]
        for name, value in self.flags.items():
            words += ["-U", name] if value is None else ["-D", f"{name}={value}"]
        return words

    def _source_words(self) -> list[str]:
        source = _option("--source", self.source and _path(self.source))
        return [*source, *_option("--provider", self.provider), *self.settings]


def _option(name: str, value: object) -> list[str]:
    return [] if value is None else [name, str(value)]


def _path(path: str) -> str:
    """A name that starts with a dash would be read as an option."""
    return f"{os.curdir}{os.sep}{path}" if path.startswith("-") else path
