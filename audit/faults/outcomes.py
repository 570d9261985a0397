"""What can become of a valid node."""

from enum import StrEnum


class Outcome(StrEnum):
    RIGHT = "right"
    LAST_DIGIT = "last-digit"
    """A float is off by at most twice the tolerance, a zero has the other sign, or an infinity is the last float."""
    REFUSED = "refused"
    """No kernel takes the node, so its model does not load."""
    ERROR = "error"
    CRASH = "crash"
    WRONG = "wrong"

    def is_worse_than(self, other: "Outcome") -> bool:
        return _HARM[self] > _HARM[other]

    @property
    def verb(self) -> str:
        """What a kernel with this outcome does, as the predicate of a sentence."""
        return _VERBS[self]


# No answer is worse than a right one, and a wrong answer is worse still, because nobody notices it.
_HARM = dict.fromkeys(Outcome, 1) | {Outcome.RIGHT: 0, Outcome.LAST_DIGIT: 0, Outcome.WRONG: 2}
_VERBS = {
    Outcome.RIGHT: "gets it right",
    Outcome.LAST_DIGIT: "is off in the last digit",
    Outcome.REFUSED: "does not load",
    Outcome.ERROR: "raises an error",
    Outcome.CRASH: "crashes",
    Outcome.WRONG: "gives a wrong result",
}
