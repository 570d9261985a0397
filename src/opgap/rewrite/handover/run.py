"""Runs the steps of a hand-over, with every refusal and check before the first write."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from opgap import outputs
from opgap.errors import OpgapError
from opgap.page import count
from opgap.rewrite.handover import github, groups, programs, repository, syntax
from opgap.rewrite.handover.costs import is_model_run, read_model_run
from opgap.rewrite.handover.evidence import read_run
from opgap.rewrite.handover.proposal import MAX_DESCRIPTION, Proposal, branch_name, propose, slug
from opgap.rewrite.patch import Patch
from opgap.templates import Templates

Action = Literal["preview", "write", "commit", "pr"]

_ACTIONS_OF_OPTION = {
    "split": ("commit", "pr", "preview"),
    "branch": ("commit", "pr"),
    "remote": ("pr",),
    "base": ("pr",),
}


@outputs.guarding_inputs()
def hand_over(
    patch: Patch,
    action: Action = "preview",
    *,
    split: bool = False,
    branch: str | None = None,
    remote: str | None = None,
    base: str | None = None,
    description: str | os.PathLike[str] | None = None,
    compile_commands: str | os.PathLike[str] | None = None,
    evidence: Iterable[str | os.PathLike[str]] = (),
    templates: str | os.PathLike[str] | None = None,
    progress: Callable[[str], object] = lambda message: None,
) -> tuple[Proposal, ...]:
    """Describe `patch` as a pull request, or with `split` as one for each group of related operators, and act on it.

    "preview" leaves the checkout alone. "write" changes its files. "commit" makes a branch with one commit and
    switches to it; with `split` it makes a branch for each group and stays. "pr" also pushes to `remote` and opens
    drafts against `base`. An empty patch gives no proposal.

    `description` is a file to save the description in; a group's name is added to its stem. With `compile_commands`,
    the patched C++ is checked first, and CompileError is raised if it fails. `evidence` names JSON reports of
    `opgap conform` or `opgap run`, whose results go into the description. `progress` gets messages for the user.
    After any error the checkout is as it was, except that the branches stay if the push or gh fails.
    """
    _check_options(action, {"split": split or None, "branch": branch, "remote": remote, "base": base})
    if not patch.files:
        return ()
    renderer = Templates(templates)
    timed = [file for file in evidence if is_model_run(file)]
    models = [read_model_run(file, patch.ops) for file in timed]
    runs = [read_run(file, patch, progress) for file in evidence if file not in timed]
    git = repository.open_repository(patch) if action in ("commit", "pr") else None
    if git and action == "pr":
        programs.locate("gh")
        remote = github.choose_remote(git, remote)

    parts = [*groups.split(patch).items()] if split else [(None, patch)]
    names = [branch_name(part, group, branch) for group, part in parts]
    if git:
        for name in names:
            repository.require_new_branch(git, name, remote)
    files = {group: _description_file(Path(description), group) for group, _ in parts} if description else {}
    for file in files.values():
        outputs.note_output(file)
    for path in patch.files:
        outputs.note_input(patch.root / path)
    proposals = []
    for (group, part), name in zip(parts, names, strict=True):
        checked = _check_syntax(part, Path(compile_commands), progress) if compile_commands else None
        proposals.append(proposal := propose(part, group, name, checked, runs, models, renderer))
        if remote and len(proposal.description) > MAX_DESCRIPTION:
            raise OpgapError(f"the description exceeds GitHub's {MAX_DESCRIPTION} characters; try --split")
        if description:
            outputs.write(files[group], proposal.description.encode())

    if action == "write":
        patch.write()
    if git:
        repository.commit(git, proposals, switch=not split)
    if git and remote:
        if extra := github.unpublished(git):
            progress(f"The push also carries {count(extra, 'earlier commit')} that no remote is known to have.")
        urls = github.publish(git, proposals, remote, base)
        proposals = [replace(proposal, url=url) for proposal, url in zip(proposals, urls, strict=True)]
    return tuple(proposals)


def _check_options(action: str, options: Mapping[str, object]) -> None:
    if action not in get_args(Action):
        raise OpgapError(f"unknown action {action!r}; choose from {', '.join(get_args(Action))}")
    for name, actions in _ACTIONS_OF_OPTION.items():
        if options[name] is not None and action not in actions:
            raise OpgapError(f"--{name} goes with {' or '.join(f'--{one}' for one in actions if one != 'preview')}")


def _description_file(file: Path, group: str | None) -> Path:
    return file.parent / f"{file.stem}-{slug(group)}{file.suffix}" if group else file


def _check_syntax(patch: Patch, database: Path, progress: Callable[[str], object]) -> syntax.SyntaxCheck:
    progress(f"Checking the syntax of the change to {', '.join(patch.ops)}.")
    checked = syntax.check(patch, database)
    progress(f"{count(len(checked.passed), 'file')} passed.")
    for path in checked.unchecked:
        progress(f"Not checked, as {database.name} has no usable entry for it: {path}")
    return checked
