"""Count the people in a fixed camera's view."""

from headcount.counter import Counter, Result
from headcount.errors import HeadcountError, InputError

__all__ = ["Counter", "HeadcountError", "InputError", "Result"]
