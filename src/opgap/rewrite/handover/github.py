"""Pushes branches and opens their draft pull requests. Nothing else in opgap reaches a remote."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from opgap.errors import OpgapError, choose
from opgap.page import command_line
from opgap.rewrite.handover import programs
from opgap.rewrite.handover.proposal import Proposal
from opgap.rewrite.handover.repository import Repository

_HOSTED = re.compile(r"(?:(?:https?|ssh|git)://[^/]+/|[^/:]{2,}:)(?P<owner>[\w-]+)/(?P<name>[^/]+?)(?:\.git)?/?")


def choose_remote(repository: Repository, wanted: str | None) -> str:
    """The remote that a branch merely tracks is not a default: in a fork, that is the upstream project."""
    wanted = wanted or repository.setting(f"branch.{repository.branch}.pushRemote")
    wanted = wanted or repository.setting("remote.pushDefault") or "origin"
    try:
        return choose("remote", wanted, repository.git("remote").splitlines())
    except OpgapError as error:
        raise OpgapError(f"{error} (--remote names where to push)") from error


def unpublished(repository: Repository) -> int:
    """Return how many commits under the new branches no remote is known to have."""
    return int(repository.git("rev-list", "--count", repository.start, "--not", "--remotes"))


def publish(repository: Repository, proposals: Sequence[Proposal], remote: str, base: str | None) -> list[str]:
    """Return the address of each pull request. After a failure the branches stay, and the error says how to finish."""
    url = repository.setting(f"remote.{remote}.pushurl") or repository.setting(f"remote.{remote}.url")
    hosted = _HOSTED.fullmatch(url)
    # Without the owner, gh looks for a fork's branch in the upstream repository.
    owner = f"{hosted['owner']}:" if hosted else ""
    request = _organization_request(repository, f"{hosted['owner']}/{hosted['name']}", base) if hosted else None
    folder = Path(tempfile.mkdtemp(prefix="opgap-", dir=repository.git_folder))
    refs = [f"refs/heads/{proposal.branch}:refs/heads/{proposal.branch}" for proposal in proposals]
    commands = [["git", "push", "--set-upstream", "--no-follow-tags", "--", remote, *refs]]
    for number, proposal in enumerate(proposals, 1):
        body = folder / f"{number}.md"
        body.write_bytes(proposal.description.encode())
        head = owner + proposal.branch
        if request:
            fields = [f"--raw-field=title={proposal.title}", f"--raw-field=head={head}", f"--field=body=@{body}"]
            commands.append([*request, *fields])
        else:
            options = {"title": proposal.title, "body-file": body, "head": head, "base": base}
            commands.append(["gh", "pr", "create", "--draft", *(f"--{k}={v}" for k, v in options.items() if v)])
    outputs: list[str] = []
    try:
        for command in commands:
            outputs.append(programs.run(repository.top, command).rpartition("\n")[2])
    except (OpgapError, OSError, KeyboardInterrupt) as error:
        branches = ", ".join(proposal.branch for proposal in proposals)
        done = f"Committed and pushed to {remote}" if outputs else "Committed"
        lines = [
            str(error) or "interrupted",
            f"{done}, and kept: {branches}",
            *(f"Opened {address}" for address in outputs[1:]),
            f"To finish, run in {repository.top}:",
            *(f"  {command_line(command)}" for command in commands[len(outputs) :]),
        ]
        raise OpgapError("\n".join(lines)) from error
    shutil.rmtree(folder)
    return outputs[1:]


def _organization_request(repository: Repository, fork: str, base: str | None) -> list[str] | None:
    """Return the start of a command that opens a draft from `fork`, if an organization owns it.

    `gh pr create` takes no organization in `--head`, and GitHub's REST API does. If gh cannot answer here, there is no
    request, and `gh pr create` reports what is wrong.
    """

    def view(*arguments: str) -> str:
        return programs.run(repository.top, ["gh", "repo", "view", *arguments], check=False)

    upstream = view("--json=url,defaultBranchRef", '--jq=.url + " " + .defaultBranchRef.name')
    found = re.fullmatch(r"https?://(?P<host>[^/]+)/(?P<name>\S+) (?P<branch>\S+)", upstream)
    if not found or view(f"{found['host']}/{fork}", "--json=isInOrganization", "--jq=.isInOrganization") != "true":
        return None
    return [
        *("gh", "api", f"repos/{found['name']}/pulls", f"--hostname={found['host']}", "--jq=.html_url"),
        *(f"--raw-field=head_repo={fork}", f"--raw-field=base={base or found['branch']}", "--field=draft=true"),
        "--field=maintainer_can_modify=false",  # An organization's fork cannot grant it.
    ]
