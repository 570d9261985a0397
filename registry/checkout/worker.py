"""Reads a provider in a second process, as an audit reads two and each takes most of a second.

This is a plain subprocess, not multiprocessing, which would import the calling program's main module again.
"""

import gc
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from opgap.children import Child, python_environment
from opgap.outputs import guarding_inputs, note_input
from opgap.registry.checkout.provider import Contents, preprocessor_for, read_provider
from opgap.tree import Tree


@contextmanager
def reading(root: Path, flags: Mapping[str, str | None], folder: str) -> Iterator[Callable[[], Contents | None]]:
    """Yields a function that waits for the result. That is None after any failure: reading again reports it."""
    # -P keeps the current folder, which may be the checkout, off the import path.
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with Child(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=python_environment()) as process:
        assert process.stdin
        process.stdin.write(pickle.dumps((root, dict(flags), folder)))
        process.stdin.flush()

        def result() -> Contents | None:
            answer, _ = process.communicate()
            if process.returncode:
                return None
            read: tuple[Contents, list[str]] = pickle.loads(answer)
            contents, inputs = read
            for file in inputs:
                note_input(Path(file))
            return contents

        yield result


if __name__ == "__main__":
    gc.disable()
    _root, _flags, _folder = pickle.load(sys.stdin.buffer)
    with guarding_inputs() as _files:
        _contents = read_provider(preprocessor_for(Tree(_root), _flags), _folder).contents
    pickle.dump((_contents, list(map(str, _files.inputs.values()))), sys.stdout.buffer)
