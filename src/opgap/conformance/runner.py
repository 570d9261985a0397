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
from opgap.conformance.cases import Case, cases_of
from opgap.conformance.failures import save_failures
from opgap.conformance.judging import judge
from opgap.conformance.results import FAILURES, Report, Result, Untested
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
    them. `replay` is a folder of saved cases to run instead. Failures are shrunk and written under `save`. `jobs` cases
    run at once, each for at most `timeout` seconds. `progress` is told what is going on, and what share is done.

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
    is_expected = selection.expected_failures(expected_failures)
    if save is not None and Path(save).exists() and not Path(save).is_dir():
        raise OpgapError(f"cannot save failures in {save}: it is not a folder")
    chosen = operator_names(ops)
    saved = [] if replay is None else [c for c in folders.load(Path(replay)) if not chosen or c.op in chosen]

    offered: set[str] = set()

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
                return cases_of(running.history(op), running.kernels(op), wanted, seed, search)
            return [case for case in saved if case.op == op and wanted(case.name)]

        if not filters and (caseless := [op for op in chosen if not any(True for _ in cases(op))]):
            raise OpgapError(f"there is no case for {', '.join(caseless)}")
        results, failing = _run(every, cases, running, jobs or min(os.cpu_count() or 1, _MOST_JOBS), progress)
        unexpected = [(case, result) for case, result in failing if not is_expected(case.name, result.status)]
        places: dict[str, str] = {}
        try:
            if save is not None and replay is None:
                places.update(save_failures(unexpected, running, Path(save), progress))
        except OSError as error:  # The results are worth more than the folders.
            running.notes.append(f"Failures could not be saved in {save}: {error.strerror}.")

    without = sorted(set(every) - {result.op for result in results})
    scope = ", ".join(chosen) or "any operator"
    if unmatched := [name for name in names if not any(map(selection.matcher([name]), offered))]:
        raise OpgapError(f"there is no case of that name for {scope}: {', '.join(unmatched)}")
    if not results:
        which = f" in shard {shard}" if shard else " of that name" if names else ""
        raise OpgapError(f"there is no case{which} for {scope}")
    if without and not filters:
        running.notes.append(f"There is no case for {', '.join(without)}.")
    results = [replace(one, expected=is_expected(one.name, one.status), saved=places.get(one.name)) for one in results]
    untested = () if filters or replay is not None else tuple(_untested(every, results, running))
    notes, used_seed = tuple(running.notes), seed if replay is None else None
    plugin = running.registry.plugins.get(running.provider)
    return Report(
        running.name,
        tuple(results),
        running.runtime,
        notes,
        untested,
        used_seed,
        running.provider,
        plugin,
        running.options,
    )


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
    ops: Sequence[str], cases: Callable[[str], Iterable[Case]], target: Target, jobs: int, progress: _Progress
) -> tuple[list[Result], list[tuple[Case, Result]]]:
    """Returns the results, and the failures with their cases. One operator runs while the next one's cases are made."""
    failing: dict[str, Case] = {}
    shares: list[float] = []

    def run(batch: Sequence[Case], share: float) -> list[Result]:
        results = judge(batch, target)
        failing.update({case.name: case for case, one in zip(batch, results, strict=True) if one.status in FAILURES})
        shares.append(share)
        progress(batch[0].op, sum(shares))
        return results

    pool = ThreadPoolExecutor(jobs)
    try:
        futures: list[Future[list[Result]]] = []
        for op in ops:
            groups = defaultdict(list)
            for case in cases(op):
                groups[target.batch_key(case)].append(case)
            total = len(ops) * sum(map(len, groups.values()))
            batches = [same[i : i + _BATCH] for same in groups.values() for i in range(0, len(same), _BATCH)]
            futures += [pool.submit(run, batch, len(batch) / total) for batch in batches]
            if not batches:
                shares.append(1 / len(ops))
        results = sorted((one for future in futures for one in future.result()), key=lambda r: (r.op, r.opset, r.name))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return results, [(failing[one.name], one) for one in results if one.name in failing]
