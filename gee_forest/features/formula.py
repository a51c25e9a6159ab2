"""Formulas as text, turned into expressions. The text is parsed and never run."""

import ast
from collections.abc import Mapping

from gee_forest.errors import InputError
from gee_forest.features.expression import Constant, Expression, Operator, apply

OPERATORS: dict[type[ast.operator], Operator] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
}


def symbols(formula: str) -> list[str]:
    """The names in a formula, each once."""
    nodes = ast.walk(ast.parse(formula, mode="eval"))
    return list(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)))


def parse(formula: str, values: Mapping[str, Expression]) -> Expression:
    """The expression of `formula`, with each name standing for its entry in `values`."""

    def convert(node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return Constant(float(number))
            case ast.Name(id=name):
                return values[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return convert(operand) * -1
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in OPERATORS:
                return apply(OPERATORS[type(operator)], convert(left), convert(right))
        raise InputError(f"'{ast.unparse(node)}' is not allowed in the formula {formula}.")

    return convert(ast.parse(formula, mode="eval").body)
