"""A checkout as a source of registries."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from opgap.errors import OpgapError
from opgap.journal import require_whole
from opgap.registry import ceiling, table
from opgap.registry.checkout import conventions, worker
from opgap.registry.checkout.provider import Contents, Provider, preprocessor_for, provider_folders, read_provider
from opgap.registry.model import Registration, Registry, Unresolved, select_providers, served_versions, wheel_release
from opgap.registry.options import with_kernels
from opgap.tree import Tree

_FILES_WORTH_A_PROCESS = 100

Flags = Mapping[str, str | None]
"""Build flags on top of the default ones: a value defines a macro, None undefines it."""


class Checkout:
    """Reads each provider once, when it is first asked for."""

    def __init__(
        self, root: Path, flags: Flags | None = None, overlay: Mapping[str, str] | None = None, base: Tree | None = None
    ) -> None:
        if not root.is_dir():
            raise OpgapError(f"{root} is not an ONNX Runtime checkout: it is not a folder")
        self.root = root
        require_whole(root)
        self.tree = Tree(root, overlay, base)
        if not self.tree.folders(conventions.PROVIDERS_FOLDER):
            raise OpgapError(f"{root} is not an ONNX Runtime checkout: it has no {conventions.PROVIDERS_FOLDER}")
        self.flags = dict(flags or {})
        self.preprocessor = preprocessor_for(self.tree, self.flags)
        self._providers: dict[str, Provider] = {}

    def patched(self, overlay: Mapping[str, str]) -> "Checkout":
        """This checkout as it would be with these files changed."""
        return Checkout(self.root, self.flags, {**self.tree.overlay, **overlay}, self.tree)

    @cached_property
    def folders(self) -> dict[str, str]:
        """The folder of each provider that is read from source."""
        if found := provider_folders(self.tree):
            return found
        raise OpgapError(f"{self.root} has no kernel table in any folder of {conventions.PROVIDERS_FOLDER}")

    def provider(self, name: str) -> Provider:
        if name not in self._providers:
            self._providers[name] = read_provider(self.preprocessor, self.folders[name])
        return self._providers[name]

    @cached_property
    def documented(self) -> list[Registration]:
        """The rows of OperatorKernels.md, if the checkout has one."""
        return list(table.rows(conventions.KERNEL_TABLE_FILE, self.tree.read(conventions.KERNEL_TABLE_FILE) or ""))

    @cached_property
    def ceiling(self) -> tuple[dict[str, int], tuple[str, ...]]:
        """The opsets that the checkout is built for, and a note if they had to be inferred."""
        if pinned := ceiling.from_pin(self.tree.read(conventions.DEPENDENCIES_FILE) or ""):
            return pinned, ()
        names = ["cpu"] if "cpu" in self.folders else self.folders
        opsets, note = ceiling.from_kernels(kernel for name in names for kernel in self.provider(name).kernels)
        return opsets, (f"{conventions.DEPENDENCIES_FILE} pins no onnx release that the installed onnx knows. {note}",)

    @property
    def release(self) -> str | None:
        version = (self.tree.read(conventions.VERSION_FILE) or "").strip("\ufeff \t\r\n")
        return wheel_release(f"onnxruntime {version}.dev")

    def registry(self, wanted: Sequence[str] | None = None) -> Registry:
        """A provider whose folder is absent is not taken from OperatorKernels.md, which may be out of date."""
        known = list(self.folders)
        if wanted is None or not set(wanted) <= set(known):
            documented = {row.provider for row in self.documented}
            known += sorted(documented.intersection(conventions.DOCUMENTED_PROVIDERS) - set(known))
        names = select_providers(known, wanted, str(self.root))
        contents = self._contents([name for name in names if name in self.folders])
        opsets, notes = self.ceiling
        for name in names:
            if name not in contents:
                contents[name] = Contents([row for row in self.documented if row.provider == name], [])
                notes += (f"{name} is read from {conventions.KERNEL_TABLE_FILE}. {table.MERGED_NOTE}",)
        kernels = tuple(kernel for name in names for kernel in contents[name].kernels)
        unresolved = [item for name in names for item in contents[name].unresolved]
        unresolved += [item for name in names for item in self._contrib_rows(name, contents[name].kernels)]
        options = tuple(option for name in names for option in contents[name].options)
        empty = Registry(str(self.root), names, (), opsets, tuple(unresolved), notes, self.tree, self.release, options)
        return with_kernels(empty, kernels)

    def _contrib_rows(self, name: str, kernels: Sequence[Registration]) -> Iterator[Unresolved]:
        """A contrib folder holds a few ONNX kernels too. Without it, any unread row of the doc may be one."""
        folder = f"{conventions.CONTRIB_FOLDER}/{self.folders.get(name)}"
        if name not in self.folders or self.flags.get("DISABLE_CONTRIB_OPS") is not None or self.tree.walk(folder):
            return
        seen = {(kernel.domain, kernel.op, kernel.since) for kernel in kernels}
        unseen = [
            row for row in self.documented if row.provider == name and (row.domain, row.op, row.since) not in seen
        ]
        if any(row.domain == conventions.DOMAINS["kMSDomain"] for row in unseen):
            for row in unseen:
                message = f"{row.op} {row.versions} is documented, and may be registered in {folder}, which is absent"
                yield Unresolved(name, message, row.span, (row.op,), row.domain, served_versions(row.since, row.until))

    def _contents(self, names: Sequence[str]) -> dict[str, Contents]:
        others = [name for name in names if name != "cpu"]
        cpu_files = self.tree.walk(f"{conventions.PROVIDERS_FOLDER}/cpu") if "cpu" in names else []
        if not others or len(cpu_files) < _FILES_WORTH_A_PROCESS or self._providers or self.tree.overlay:
            return {name: self.provider(name).contents for name in names}
        with worker.reading(self.tree.root, self.flags, self.folders["cpu"]) as cpu:
            contents = {name: self.provider(name).contents for name in others}
            return contents | {"cpu": cpu() or self.provider("cpu").contents}
