"""Hands a verified patch over: checks it with the user's compiler, then writes, commits or proposes it."""

from opgap.rewrite.handover.proposal import Proposal
from opgap.rewrite.handover.run import Action, hand_over
from opgap.rewrite.handover.syntax import CompileError

__all__ = ["Action", "CompileError", "Proposal", "hand_over"]
