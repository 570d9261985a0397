"""Which arguments a kernel keeps in CPU memory, when its own source does not say."""

from collections.abc import Iterable

from opgap.registry.model import CpuMemory, Registration


def cpu_memory_like(kernel: Registration, others: Iterable[Registration]) -> CpuMemory | None:
    """The CPU memory of another source's kernels at the last range that starts no later, or None if they differ."""
    earlier = [other for other in others if other.since <= kernel.since]
    last = max((other.since for other in earlier), default=0)
    found = {other.cpu_memory for other in earlier if other.since == last}
    return found.pop() if len(found) == 1 else None
