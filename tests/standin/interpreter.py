"""Evaluates the serialised graph, checking every call against the client's own signatures."""

import json
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from inspect import signature
from pathlib import Path

from tests.standin.values import Image, Refusal

IMPLEMENTATIONS = {}


def algorithm(name):
    """Register a function. Its parameters are the arguments that the stand-in supports."""

    def register(function):
        IMPLEMENTATIONS[name] = function
        return function

    return register


@cache
def client_file(name):
    path = Path(find_spec("ee").origin).parent / "tests" / name
    if not path.exists():
        raise FileNotFoundError(f"earthengine-api no longer ships {name}, which the stand-in needs")
    return path.read_text(encoding="utf-8")


@cache
def _signatures():
    listed = json.loads(client_file("algorithms.json"))["algorithms"]
    return {
        entry["name"].removeprefix("algorithms/"): {
            argument["argumentName"]: argument for argument in entry.get("arguments", [])
        }
        for entry in listed
    }


@cache
def _supported(name):
    return set(signature(IMPLEMENTATIONS[name]).parameters)


def _kept(value):
    if not isinstance(value, Image):
        return value
    return replace(value, bands=[band.kept() for band in value.bands])


def _for_all_scenes(value):
    """An image that a mapped function takes from outside is computed once, not for each scene."""
    if not isinstance(value, Image):
        return value

    def lasting(band):
        return replace(band, compute=lambda pixels: (pixels.lasting or pixels).once(band.compute))

    return replace(value, bands=[lasting(band) for band in value.bands])


class Interpreter:
    def __init__(self, expression, server):
        self.expression, self.server = expression, server
        # By the id of a node: the variables that it needs, and its value if it needs none.
        self._needs, self._fixed = {}, {}

    def result(self):
        return self._reference(self.expression["result"], {}, {})

    def _reference(self, key, variables, memo):
        if key not in memo:
            node = self.expression["values"][key]
            memo[key] = self._evaluate(node, variables, memo, is_shared=True)
        return memo[key]

    def _variables(self, node):
        if id(node) not in self._needs:
            bound, parts = [], []
            match node:
                case {"argumentReference": name}:
                    return {name}
                case {"valueReference": key}:
                    parts = [self.expression["values"][key]]
                case {"arrayValue": {"values": items}}:
                    parts = items
                case {"dictionaryValue": {"values": items}}:
                    parts = items.values()
                case {"functionInvocationValue": call}:
                    parts = call.get("arguments", {}).values()
                case {"functionDefinitionValue": {"argumentNames": bound, "body": body}}:
                    parts = [self.expression["values"][body]]
            needs = set().union(*[self._variables(part) for part in parts])
            self._needs[id(node)] = needs - set(bound)
        return self._needs[id(node)]

    def _evaluate(self, node, variables, memo, is_shared=False):
        """The client writes a value in place unless several others use it."""
        keep = _kept if is_shared else lambda value: value
        if self._variables(node):
            return keep(self._compute(node, variables, memo))
        if id(node) not in self._fixed:
            self._fixed[id(node)] = keep(self._compute(node, {}, {}))
        return _for_all_scenes(self._fixed[id(node)]) if variables else self._fixed[id(node)]

    def _compute(self, node, variables, memo):
        def each(nodes):
            return {key: self._evaluate(value, variables, memo) for key, value in nodes.items()}

        match node:
            case {"constantValue": value}:
                return value
            case {"integerValue": digits}:
                return int(digits)
            case {"valueReference": key}:
                return self._reference(key, variables, memo)
            case {"argumentReference": name} if name in variables:
                return variables[name]
            case {"arrayValue": {"values": items}}:
                return [self._evaluate(item, variables, memo) for item in items]
            case {"dictionaryValue": {"values": items}}:
                return each(items)
            case {"functionDefinitionValue": {"argumentNames": names, "body": body}}:
                return lambda *values: self._reference(
                    body, variables | dict(zip(names, values, strict=True)), {}
                )
            case {"functionInvocationValue": {"functionName": name} as call}:
                return self._call(name, each(call.get("arguments", {})))
        raise Refusal(f"Invalid value node: {list(node)}.")

    def _call(self, name, given):
        if name not in _signatures():
            raise Refusal(f"Unknown algorithm: {name}.")
        if name not in IMPLEMENTATIONS:
            raise Refusal(f"The stand-in does not implement {name}.")
        declared, supported = _signatures()[name], _supported(name)
        for key, value in given.items():
            if key not in declared:
                raise Refusal(f"{name}: Unknown argument '{key}'.")
            if key not in supported and value is not None:
                raise Refusal(f"The stand-in does not implement '{key}' of {name}.")
        arguments = {"server": self.server}
        for key, argument in declared.items():
            if given.get(key) is None and not argument.get("optional"):
                raise Refusal(f"{name}: Parameter '{key}' is required and may not be null.")
            arguments[key] = argument.get("defaultValue") if given.get(key) is None else given[key]
        return IMPLEMENTATIONS[name](**{key: arguments[key] for key in supported})
