"""Runs many cases on a target."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from opgap.audit.coverage import union
from opgap.conformance import folders, selection
from opgap.conformance.cases import Case
from opgap.conformance.causes.inquiry import Suspect, investigate, suspects
from opgap.conformance.comparison import Baseline
from opgap.conformance.judging import judge
from opgap.conformance.results import Report, Result, Untested, load
from opgap.conformance.targets import open_target
from opgap.conformance.targets.base import Target
from opgap.errors import OpgapError
from opgap.registry import schemas
from opgap.registry.matching import admitted, serving
from opgap.registry.options import Options

_PathLike = str | os.PathLike[str]
_Progress = Callable[[str, float], object]

_MOST_JOBS = 8
"""The default goes no higher, since each process on a GPU holds a context of its own."""
_BATCH = 100


def conform(
    ops: Iterable[str] = (),
    *,
    target: _PathLike | None = None,
    python: _PathLike | None = None,
    options: Options | None = None,
    names: Iterable[str] = (),
    shard: str | None = None,
    seed: int = 0,
    search: int = 0,
    expected_failures: _PathLike | None = None,
    baseline: _PathLike | None = None,
    replay: _PathLike | None = None,
    save: _PathLike | None = None,
    jobs: int | None = None,
    timeout: float = 60,
    progress: _Progress = lambda message, share: None,
) -> Report:
    """Run the cases of `ops` on a target, by default those of all its operators on the best one here.

    `target` is a name such as "ort-webgpu", or the path of a plugin's library. `python` is the interpreter of another
    environment, whose ONNX Runtime is tested. `options` are provider options. `names`, which may have `*` and `?`, and
    `shard`, such as "2/4", choose among the cases. `seed` gives other sweeps, and `search` that many more rounds of
    them. `replay` is a folder of saved cases to run instead. `baseline` is the JSON of an earlier run to compare with.
    An example of each cause of failure is shrunk and written under `save`. `jobs` cases run at once, each for at most
    `timeout` seconds. `progress` is told what is going on, and what share is done.

    Raises `OpgapError` for unusable input, and when the target cannot run on this machine.
    """
    if not 0 <= seed < 2**32 or not 0 < timeout < 1e6 or (jobs is not None and jobs < 1):
        raise OpgapError("the seed must be from 0 to 2^32 - 1, and the timeout and the number of jobs positive")
    if search < 0:
        raise OpgapError("the number of rounds to search cannot be negative")
    names = list(names)
    filters = [selection.matcher(names)] if names else []
    if shard is not None:
        filters.append(selection.shard(shard))
    is_listed, used_seed = selection.expected_failures(expected_failures), seed if replay is None else None
    earlier = None if baseline is None else Baseline(load(baseline), used_seed)

    def is_expected(result: Result) -> bool:
        return is_listed(result.name, result.status) or bool(earlier and earlier.excuses(result))

    if save is not None and Path(save).exists() and not Path(save).is_dir():
        raise OpgapError(f"cannot save failures in {save}: it is not a folder")
    chosen = operator_names(ops)
    saved = [] if replay is None else [c for c in folders.load(Path(replay)) if not chosen or c.op in chosen]

    offered: set[str] = set()
    jobs = jobs or min(os.cpu_count() or 1, _MOST_JOBS)

    def wanted(name: str) -> bool:
        offered.add(name)
        return all(passes(name) for passes in filters)

    needed = sorted({case.op for case in saved}) or chosen
    target_name = None if target is None else os.fspath(target)
    with closing(
        open_target(target_name, needed, None if python is None else Path(python), timeout, options)
    ) as running:
        progress(f"{running.name}, {running.runtime}", 0)
        every = needed if chosen or replay is not None else running.operators()

        def cases(op: str) -> Iterable[Case]:
            if replay is None:
                return running.cases(op, wanted, seed, search)
            return [case for case in saved if case.op == op and wanted(case.name)]

        if not filters and (caseless := [op for op in chosen if not any(True for _ in cases(op))]):
            raise OpgapError(f"there is no case for {', '.join(caseless)}")
        results, found = _run(every, cases, running, jobs, is_expected, progress)
        folder = None if save is None or replay is not None else Path(save)
        causes = investigate(found, results, running, folder, jobs, progress)

    without = sorted(set(every) - {result.op for result in results})
    scope = ", ".join(chosen) or "any operator"
    if unmatched := [name for name in names if not any(map(selection.matcher([name]), offered))]:
        raise OpgapError(f"there is no case of that name for {scope}: {', '.join(unmatched)}")
    if not results:
        which = f" in shard {shard}" if shard else " of that name" if names else ""
        raise OpgapError(f"there is no case{which} for {scope}")
    if without and not filters:
        running.notes.append(f"There is no case for {', '.join(without)}.")
    places = {cause.example.name: cause.example.saved for cause in causes if cause.example.saved}
    results = [replace(one, saved=places[one.name]) if one.name in places else one for one in results]
    is_filtered = bool(filters) or replay is not None
    untested = () if is_filtered else tuple(_untested(every, results, running))
    plugin = running.registry.plugins.get(running.provider)
    report = Report(
        running.name,
        tuple(results),
        running.runtime,
        tuple(running.notes),
        untested,
        used_seed,
        running.provider,
        plugin,
        running.options,
        tuple(causes),
        is_filtered,
    )
    return replace(report, comparison=earlier.compare(report)) if earlier else report


def operator_names(ops: Iterable[str]) -> list[str]:
    return sorted({schemas.find_operator(op)[1] for op in ops})


def _untested(ops: Sequence[str], results: Sequence[Result], target: Target) -> Iterator[Untested]:
    tried = {(one.op, one.opset, *pair) for one in results for pair in one.types.items()}
    for schema in (schema for op in ops for schema in target.history(op)):
        listed = union(admitted(kernel, schema) for kernel in serving(target.kernels(schema.op), schema))
        for name, types in listed.items():
            if left := sorted(one for one in types if (schema.op, schema.version, name, one) not in tried):
                yield Untested(schema.op, schema.version, name, tuple(left))


def _run(
    ops: Sequence[str],
    cases: Callable[[str], Iterable[Case]],
    target: Target,
    jobs: int,
    is_expected: Callable[[Result], bool],
    progress: _Progress,
) -> tuple[list[Result], list[Suspect]]:
    """Returns the results, and the likely causes of the failures. One operator runs while the next one's are made."""
    shares: list[float] = []

    def run(batch: Sequence[Case], share: float) -> list[tuple[Case, Result]]:
        results = [replace(one, expected=is_expected(one)) for one in judge(batch, target)]
        shares.append(share)
        progress(batch[0].op, sum(shares))
        return list(zip(batch, results, strict=True))

    def gather(batches: Sequence[Future[list[tuple[Case, Result]]]]) -> tuple[list[Result], list[Suspect]]:
        """The pool has started an operator's batches before it starts this, and afterwards its cases can be freed."""
        ran = sorted((one for batch in batches for one in batch.result()), key=lambda one: (one[1].opset, one[1].name))
        return [result for _, result in ran], suspects(ran)

    pool = ThreadPoolExecutor(jobs)
    try:
        gathering = []
        for op in sorted(ops):
            groups = defaultdict(list)
            for case in cases(op):
                groups[target.batch_key(case)].append(case)
            total = len(ops) * sum(map(len, groups.values()))
            batches = [same[i : i + _BATCH] for same in groups.values() for i in range(0, len(same), _BATCH)]
            gathering.append(pool.submit(gather, [pool.submit(run, batch, len(batch) / total) for batch in batches]))
            if not batches:
                shares.append(1 / len(ops))
        by_op = [future.result() for future in gathering]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [one for results, _ in by_op for one in results], [one for _, found in by_op for one in found]
