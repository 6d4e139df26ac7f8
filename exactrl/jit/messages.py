"""numba's errors, cut down to the line at fault, the cause and a remedy."""

import linecache
import re
from pathlib import Path
from types import FunctionType

NO_FIELD = "has no field"  # plain Python would fail there too

# A pattern in numba's message, and what to say instead.
_HINTS = {
    "name 'super'": "numba has no super(): write Parent.method(self, ...)",
    "Generator.*'high'|'high'.*Generator|_integers": "numba's generator needs both ends, as in rng.integers(0, n)",
    "attribute 'choice'": "numba's generator has no choice: use rng.integers(0, n), or rng.random() and running sums",
    "attribute 'dirichlet'": "numba's generator has no dirichlet: divide draws of rng.gamma(alpha, 1.0) by their sum",
    r">>> \w*(max|min|mean|std|var|cumsum)\(array.*axis": "numba takes no axis in this function: loop over the rows",
    "attribute __call__": "compiled code cannot call this object: keep a plain function, or call a method by its name",
    "'NoneType' object has no attribute 'args'": "an operation like a += b here puts floats in an array of integers",
    "re-entrant": "a compiled method cannot call itself: write a loop",
    r"Cannot bind .* signature '\(.*\*, ": "numba takes no keyword-only arguments: leave out the *",
    "cannot be determined.*unknown location": "numba cannot follow a := in this function: assign on a line of its own",
}


def short_message(error: Exception, function: FunctionType) -> str:
    """Three lines on why `function` cannot be compiled."""
    code, text = function.__code__, re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # numba colours its messages
    line = getattr(getattr(error, "loc", None), "line", 0)
    if mention := re.search(rf'{re.escape(Path(code.co_filename).name)}(?: \(|", line )(\d+)', text):
        line = int(mention[1])
    lines = (it.strip() for it in text.splitlines())
    cause = next((it for it in lines if it and not it.startswith(("Failed in", "- Resolution"))), repr(error))
    if cause.startswith("No implementation of function") and (call := re.search(r">>> (.*)", text)):
        cause = f"numba has no {call[1]}"
    cause = next((hint for sign, hint in _HINTS.items() if re.search(sign, text)), cause)
    cause = _missing_field(cause) or cause
    line = line or code.co_firstlineno
    source = linecache.getline(code.co_filename, line).strip()
    return f"cannot compile {code.co_qualname} ({code.co_filename}, line {line})\n    {source}\n{cause[:240]}"


def _missing_field(cause: str) -> str | None:
    """The fields of one of our named tuples, which numba shows only by its name and their types."""
    if not (unknown := re.match(r"Unknown attribute ('\w+') of type (\w+)\(", cause)):
        return None
    ours = (it for it in tuple.__subclasses__() if it.__module__.startswith("exactrl.") and it.__name__ == unknown[2])
    fields = next((getattr(it, "_fields", None) for it in ours), None)
    return fields and f"{unknown[2]} {NO_FIELD} {unknown[1]}. Its fields are {', '.join(fields)}"
