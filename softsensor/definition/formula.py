"""Formulas over tags, parsed into the steps of a stack machine. None is ever run as code."""

import math
import re
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from softsensor.errors import ConfigError

MOST_CHARACTERS, MOST_DEPTH = 4000, 50
MOST_STEPS = 4000  # once the calculated inputs that it uses are written out


class Op(IntEnum):
    """In order of the count of operands: none, one, two, three."""

    NUMBER = 0
    TAG = 1
    NEGATE = 2
    NOT = 3
    ABS = 4
    SQRT = 5
    EXP = 6
    LOG = 7
    LOG10 = 8
    ADD = 9
    SUBTRACT = 10
    MULTIPLY = 11
    DIVIDE = 12
    POWER = 13
    MIN = 14
    MAX = 15
    LESS = 16
    AT_MOST = 17
    MORE = 18
    AT_LEAST = 19
    EQUAL = 20
    UNEQUAL = 21
    AND = 22
    OR = 23
    IF = 24

    @property
    def operands(self) -> int:
        return (self >= Op.NEGATE) + (self >= Op.ADD) + (self >= Op.IF)


class Step(NamedTuple):
    op: Op
    number: float = 0.0
    tag: str = ""
    at: int = 0  # the character of the text


_EITHER, _BOTH, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 9)
_INFIX = {
    "or": (_EITHER, Op.OR), "and": (_BOTH, Op.AND),
    "<": (_COMPARISON, Op.LESS), "<=": (_COMPARISON, Op.AT_MOST),
    ">": (_COMPARISON, Op.MORE), ">=": (_COMPARISON, Op.AT_LEAST),
    "==": (_COMPARISON, Op.EQUAL), "!=": (_COMPARISON, Op.UNEQUAL),
    "+": (_SUM, Op.ADD), "-": (_SUM, Op.SUBTRACT),
    "*": (_PRODUCT, Op.MULTIPLY), "/": (_PRODUCT, Op.DIVIDE),
    "^": (_POWER, Op.POWER), "**": (_POWER, Op.POWER),
}  # fmt: skip
_FUNCTIONS = {
    "abs": Op.ABS, "sqrt": Op.SQRT, "exp": Op.EXP, "log": Op.LOG, "ln": Op.LOG,
    "log10": Op.LOG10, "min": Op.MIN, "max": Op.MAX, "if": Op.IF,
}  # fmt: skip
_WORDS = ("and", "or", "not")
_NAME = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{_NAME})
    |(?P<quoted>`(?:[^`]|``)+`|"(?:[^"]|"")+"|'(?:[^']|'')+')|(?P<sign>\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)
_QUOTE_IT = "put a tag name with other characters in `backquotes`"
# Their last operand can leave them undefined.
_PARTIAL = (Op.DIVIDE, Op.SQRT, Op.LOG, Op.LOG10, Op.EXP)


class Formula(NamedTuple):
    text: str
    steps: tuple[Step, ...]  # operands come before their operator

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.tag for step in self.steps if step.op is Op.TAG))

    @property
    def is_condition(self) -> bool:
        return self.steps[-1].op is Op.NOT or Op.LESS <= self.steps[-1].op <= Op.OR

    @property
    def hazards(self) -> tuple[str, ...]:
        """The tags that can leave it undefined, such as those in a divisor."""
        stack: list[tuple[str, ...]] = []
        found: dict[str, None] = {}
        for step in self.steps:
            operands = [stack.pop() for _ in range(step.op.operands)]
            if step.op in _PARTIAL or step.op is Op.POWER:
                found |= dict.fromkeys(operands[-1 if step.op is Op.POWER else 0])
            own = (step.tag,) if step.op is Op.TAG else sum(operands, ())
            stack.append(tuple(dict.fromkeys(own)))
        return tuple(found)

    def expanded(self, calculated: Mapping[str, "Formula"]) -> "Formula":
        """With the steps of these formulas in place of their names."""
        steps: list[Step] = []
        for step in self.steps:
            inner = calculated.get(step.tag) if step.op is Op.TAG else None
            steps += inner.steps if inner else [step]
            if len(steps) > MOST_STEPS:
                raise mistake(self.text, step.at, f"written out, it has over {MOST_STEPS} steps")
        return Formula(self.text, tuple(steps))

    def require(self, known: Mapping[str, object] | set[str]) -> None:
        for step in self.steps:
            if step.op is Op.TAG and step.tag not in known:
                rest = self.text[step.at :]
                longer = [tag for tag in known if rest.startswith(tag) and tag > step.tag]
                advice = f"; write {quoted(max(longer))}" if longer else ""
                raise mistake(self.text, step.at, f"there is no tag {step.tag!r}{advice}")


def quoted(tag: str) -> str:
    """A tag's name as a formula takes it."""
    plain = re.fullmatch(_NAME, tag) and tag.lower() not in _WORDS
    return tag if plain else "`" + tag.replace("`", "``") + "`"


def mistake(text: str, at: int, what: str) -> ConfigError:
    start = max(at - 50, 0)
    line = "".join(each if each.isprintable() else " " for each in text[start : at + 25])
    return ConfigError(f"{what}, at character {at + 1}:\n  {line}\n  {' ' * (at - start)}^")


@lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    if len(text) > MOST_CHARACTERS:
        raise ConfigError(f"a formula may have {MOST_CHARACTERS} characters, not {len(text)}")
    parser = _Parser(text)
    parser.expression(0, 0)
    parser.expect("")
    return Formula(text, tuple(parser.steps))


class _Token(NamedTuple):
    kind: str
    text: str
    at: int

    @property
    def sign(self) -> str | None:
        word = self.text.lower()
        return word if self.kind == "sign" or (self.kind == "name" and word in _WORDS) else None


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str) -> None:
        self._text, self.steps = text, list[Step]()
        found = [_Token(str(x.lastgroup), x.group(), x.start()) for x in _TOKEN.finditer(text)]
        self._tokens = [_Token("sign", "", len(text)), *reversed(found)]

    def _refuse(self, token: _Token, what: str) -> ConfigError:
        return mistake(self._text, token.at, what)

    def _takes(self, sign: str) -> bool:
        if found := self._tokens[-1].sign == sign:
            self._tokens.pop()
        return found

    def expect(self, sign: str) -> None:
        token = self._tokens[-1]
        if not self._takes(sign):
            wanted = f"`{sign}` or an operator" if sign else "an operator"
            advice = {"=": "; compare with ==", ",": "; decimals take a point", "": "", ")": ""}
            raise self._refuse(
                token, f"expected {wanted}{advice.get(token.text, f'; {_QUOTE_IT}')}"
            )

    def expression(self, above: int, depth: int) -> None:
        """Take operators that bind more tightly than `above`."""
        if depth > MOST_DEPTH:
            raise self._refuse(self._tokens[-1], f"it is nested more than {MOST_DEPTH} deep")
        self._operand(depth + 1)
        compared: list[Step] = []  # the right side of a comparison just before
        while (infix := _INFIX.get(self._tokens[-1].sign or "")) and infix[0] > above:
            (level, op), at = infix, self._tokens.pop().at
            repeated = compared if level == _COMPARISON else []  # a < b < c is a < b and b < c
            self.steps += repeated
            first = len(self.steps)
            self.expression(_SIGN if level == _POWER else level, depth + 1)
            compared = self.steps[first:] if level == _COMPARISON else []
            self.steps += [Step(op, at=at), *[Step(Op.AND, at=at)] * bool(repeated)]
            if len(self.steps) > MOST_STEPS:
                raise mistake(self._text, at, f"it has over {MOST_STEPS} steps")

    def _operand(self, depth: int) -> None:
        kind, text, at = token = self._tokens.pop()
        if token.sign in ("-", "+", "not"):
            self.expression(_NOT if token.sign == "not" else _SIGN, depth)
            self.steps += [Step(Op.NEGATE if text == "-" else Op.NOT, at=at)] * (text != "+")
        elif token.sign == "(":
            self.expression(0, depth)
            self.expect(")")
        elif token.sign is not None:
            unclosed = text and text in "`'\""
            what = "this quote is never closed" if unclosed else "expected a number, a tag or `(`"
            raise self._refuse(token, what)
        elif kind == "number":
            if math.isinf(float(text)):
                raise self._refuse(token, "this number is too large")
            self.steps.append(Step(Op.NUMBER, float(text), at=at))
        elif kind == "name" and self._takes("("):
            self._call(token, depth)
        else:
            name = text if kind == "name" else text[1:-1].replace(2 * text[0], text[0])
            self.steps.append(Step(Op.TAG, tag=name, at=at))

    def _call(self, name: _Token, depth: int) -> None:
        if (op := _FUNCTIONS.get(name.text.lower())) is None:
            known = ", ".join(_FUNCTIONS)
            raise self._refuse(name, f"there is no function {name.text!r}; there are {known}")
        count = 0
        while not count or self._takes(","):
            self.expression(0, depth)
            count += 1
        self.expect(")")
        folds = op in (Op.MIN, Op.MAX)
        if count < op.operands or (count > op.operands and not folds):
            wanted = ("one argument", "two or more arguments", "a condition and two values")
            raise self._refuse(name, f"{name.text} takes {wanted[op.operands - 1]}")
        self.steps += [Step(op, at=name.at)] * (count - 1 if folds else 1)
