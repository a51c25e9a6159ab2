"""Formulas as text, turned into expressions. The text is parsed and never run."""

import ast
import warnings
from collections.abc import Mapping

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Expression, Operator, apply

MAX_LENGTH = 2000
# Steps in a row, with those of the features that are named. Both engines work by recursion.
MAX_DEPTH = 150
# Signs pasted from a paper, and the wide characters of East Asian keyboards.
PLAIN_SIGNS = str.maketrans("−–×·⋅∗÷", "--****/") | {0xFEE0 + c: c for c in range(0x21, 0x7F)}
OPERATORS: dict[type[ast.operator], Operator] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}
# Each function's operator and number of arguments.
FUNCTIONS: dict[str, tuple[Operator, int]] = {
    "sqrt": ("sqrt", 1),
    "ln": ("log", 1),
    "log": ("log", 1),
    "exp": ("exp", 1),
    "abs": ("abs", 1),
    "min": ("min", 2),
    "max": ("max", 2),
}
ALLOWED = f"Use names, numbers, + - * / ^, brackets and {', '.join(FUNCTIONS)}."


def symbols(formula: str) -> list[str]:
    """The names in a formula, each once, without those of its functions."""
    nodes = list(ast.walk(_tree(formula)))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return list(dict.fromkeys(n.id for n in nodes if isinstance(n, ast.Name) and n not in called))


def parse(formula: str, values: Mapping[str, Expression]) -> Expression:
    """The expression of `formula`, with each name standing for its entry in `values`."""

    def convert(node: ast.expr, depth: int = 0) -> Expression:
        if depth + (values[node.id].depth if isinstance(node, ast.Name) else 1) > MAX_DEPTH:
            raise InputError(
                f"The formula {formula[:40]}... and the features in it have over {MAX_DEPTH} steps "
                "in a row. Put parts of a long sum in brackets."
            )
        match node:
            case ast.Constant(value=int(number) | float(number)) if _is_number(number):
                return Constant(float(number))
            case ast.Name(id=name):
                return values[name]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return convert(operand, depth + 1) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in OPERATORS:
                operands = convert(left, depth + 1), convert(right, depth + 1)
                return apply(OPERATORS[type(operator)], *operands)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                function, count = FUNCTIONS.get(name.lower(), (None, 0))
                if function and len(arguments) == count:
                    return apply(function, *(convert(one, depth + 1) for one in arguments))
        part = ast.get_source_segment(_python(formula), node)
        raise InputError(f"'{part}' is not allowed in the formula {formula}. {ALLOWED}")

    return convert(_tree(formula))


def _is_number(value: float) -> bool:
    return not isinstance(value, bool) and abs(value) < 1e300


def _python(formula: str) -> str:
    return " ".join(formula.translate(PLAIN_SIGNS).split()).replace("^", "**")


def _tree(formula: str) -> ast.expr:
    if len(formula) > MAX_LENGTH:
        raise InputError(f"The formula {formula[:40]}... has over {MAX_LENGTH:,} characters.")
    try:
        # To Python, # would start a comment and silently cut the formula short.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(_python(formula).replace("#", "?"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"The formula {formula[:200]} cannot be read. {ALLOWED}") from error
