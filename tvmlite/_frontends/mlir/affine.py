"""Reads affine maps, such as `<(i, j)[n] -> (i * 2 + j, j mod n)>`."""

import re

from tvmlite._frontends.mlir.scanner import WORD, Scanner
from tvmlite._frontends.mlir.syntax import AffineMap

_SIGN = re.compile(r"[-+]")
_PRODUCT = re.compile(r"\*|(?:floordiv|ceildiv|mod)\b")
_NUMBER = re.compile(r"[0-9]{1,18}(?![0-9])")
_Postfix = list[str | int]


def read_affine_map(scanner: Scanner) -> AffineMap:
    def names(opener: str) -> list[str]:
        return scanner.enclosed(opener, lambda: scanner.take(WORD, "a name"))

    scanner.expect("<")
    start, dimensions = scanner.offset, names("(")
    symbols = names("[") if scanner.at("[") else []
    variables = {name: f"d{position}" for position, name in enumerate([*dimensions, *symbols])}
    if len(variables) < len(dimensions) + len(symbols):
        raise scanner.error("the dimensions and symbols of a map need distinct names", start)
    moving, named = {variables[name] for name in dimensions}, set(variables.values())

    def total() -> _Postfix:
        steps = product()
        while sign := scanner.match(_SIGN):
            steps += [*product(), sign[0]]
        return steps

    def product() -> _Postfix:
        steps = factor()
        while operator := scanner.match(_PRODUCT):
            right = factor()
            if not moving.isdisjoint(right) and (operator[0] != "*" or not moving.isdisjoint(steps)):
                raise scanner.error("an affine map cannot multiply or divide by a dimension", operator.start())
            if operator[0] != "*" and named.isdisjoint(right) and (len(right) > 1 or right == [0]):
                raise scanner.error("a divisor must be a positive number", operator.start())
            steps += [*right, operator[0]]
        return steps

    def factor() -> _Postfix:
        is_negated = False
        while scanner.accept("-"):
            is_negated = not is_negated
        return [0, *atom(), "-"] if is_negated else atom()

    def atom() -> _Postfix:
        if number := scanner.match(_NUMBER):
            return [int(number[0])]
        if scanner.accept("("):
            with scanner.nested():
                steps = total()
            scanner.expect(")")
            return steps
        offset, name = scanner.offset, scanner.take(WORD, "a dimension or a number of at most 18 digits")
        if name not in variables:
            raise scanner.error(f"the map has no dimension or symbol {name}", offset)
        return [variables[name]]

    scanner.expect("->")
    results = scanner.enclosed("(", total)
    scanner.expect(">")
    return AffineMap(len(dimensions), len(symbols), tuple(map(tuple, results)))
