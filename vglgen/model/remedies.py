"""What to write instead, for the errors that Python and CasADi raise in a model file."""

import re

from vglgen.errors import InputError

_PRODUCT = "Vectors are columns: write A @ x, x.T @ Q @ x and casadi.dot(a, b). `*` is elementwise."
_LOGIC = "Join conditions with casadi.logic_and, logic_or and logic_not."
# Each is tried on the error's type and text. These errors say nothing that the remedy does not.
_REPLACED = {
    r"(?i)truth value of a CasADi": "Python's if, and, or, max, min and a < x < b cannot decide on "
    "a symbol. Use casadi.if_else, logic_and, logic_or, fmax and fmin.",
    r"operand type.* for \^": "A power is written x**2 in Python, not x^2.",
    r"operand type.* for (unary )?[&|~].*'SX'": _LOGIC,
    r"'SX' object is not callable": "Index a vector as x[0], counting from 0. Multiply with *.",
    r"Slice .* out of bounds|Out of bounds error": "The index is beyond the end of the vector. "
    "Indices count from 0, and a vector is declared with size=.",
    r"not iterable by design": "Split a vector with casadi.vertsplit(x), or sum it with sum1(x).",
    r"'SX' has no len": "The length of a vector of symbols is x.numel().",
    r"to_int not defined": "A symbol cannot be an int or an index. "
    "Use casadi.floor, casadi.if_else or vglgen.table.",
    r"conversion of symbolic CasADi type|no implementation found for 'numpy": "NumPy cannot do "
    "this to a symbol. Use A @ x for a product, and otherwise CasADi's own function.",
    r"eval_sx not defined for Linsol": "An inverse or solve of an MX matrix cannot become C. "
    "Build the matrix from SX symbols, for which casadi.inv and casadi.solve work.",
    r"\bMX\b.*\bSX\b|\bSX\b.*\bMX\b": "MX and SX do not mix. "
    "Build expressions from the SX symbols that the model returns.",
    r"null bytes": "This is not UTF-8 text; it may be UTF-16. Save it as UTF-8.",
    r"^SyntaxError.*(codec can't decode|Non-UTF-8|encoding problem)": "This is not UTF-8 text. "
    "Save it as UTF-8, or name its encoding on the first line, as in '# coding: cp1252'.",
    r"^MemoryError|bad_alloc": "This needs more memory than there is. Make the model smaller.",
    r"^SystemExit": "The file exits. Put that under if __name__ == '__main__':",
}
_ADDED = {
    r"incompatible dimensions|Dimension mismatch": _PRODUCT,
    r"^NameError: name '(a?(sin|cos|tan)h?|atan2|exp|log|sqrt|pi|sign|vertcat|diag)'": "Import it "
    r"with 'from casadi import \1'.",
    r"eval_sx.* not defined": "This works only on MX. Build the function from SX symbols.",
    r"^NameError: name 'Model'": "Import it with 'from vglgen import Model'.",
    r"^ModuleNotFoundError": "Install it, or put it beside the model file.",
    r"^FileNotFoundError": "A relative path starts from the model file's folder.",
    r"^SyntaxError": "A model file is Python: comments start with #, a transpose is x.T, "
    "and a column is casadi.vertcat(a, b).",
    r"'list'|^TypeError.*sequence": "Make a list into a vector with casadi.vertcat(*values), "
    "or into a matrix with numpy.array.",
    r"^TypeError: Model\.\w+\(\)": "docs/models.md lists the arguments.",
}


def explain(error: BaseException) -> str:
    for cause in (error, error.__cause__, error.__context__):
        if isinstance(cause, InputError):
            return str(cause)
    text = error.msg if isinstance(error, SyntaxError) else str(error).strip()
    if "Wrong number or type" in text:
        # CasADi lists every overload between its first line and its last.
        text = f"{text.splitlines()[0]} {text.splitlines()[-1].strip()}"
    text = re.sub(r"\.\.\./casadi/\S+ (Assertion .* failed:)?\s*", "", text)
    text = f"{type(error).__name__}: {text[:600]}"
    for pattern, remedy in _REPLACED.items():
        if re.search(pattern, text):
            return remedy
    for pattern, remedy in _ADDED.items():
        if found := re.search(pattern, text):
            return f"{text}\n{found.expand(remedy)}"
    return text
