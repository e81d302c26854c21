import math
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from softsensor import Definition, Frames, SoftsensorError
from softsensor.definition.formula import MOST_CHARACTERS, parse, quoted
from softsensor.model.calculation import calculate

TAGS = {"a": 2.5, "b": -1.25, "TI-101 [°C]": 0.0, "FIC1.PV": 7.0}


def value(text, tags=TAGS):
    return calculate(parse(text), Frames([0], tuple(tags), [list(tags.values())]))[0]


def checked(function, *operands):
    try:
        result = float(function(*operands)) if all(map(math.isfinite, operands)) else math.nan
    except (ArithmeticError, ValueError):
        return math.nan
    return result if math.isfinite(result) else math.nan


INFIX = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "^": math.pow, "<": operator.lt, ">=": operator.ge, "!=": operator.ne,
}  # fmt: skip
CALLS = {"abs": abs, "sqrt": math.sqrt, "log": math.log, "exp": math.exp}
leaves = st.sampled_from([(quoted(name), x) for name, x in TAGS.items()]) | st.floats(0, 50).map(
    lambda x: (repr(x), x)
)


def branches(inner):
    def infix(sign, a, b):
        return f"({a[0]} {sign} {b[0]})", checked(INFIX[sign], a[1], b[1])

    def call(name, a):
        return f"{name}({a[0]})", checked(CALLS[name], a[1])

    def least(a, b):
        return f"min({a[0]}, {b[0]})", checked(min, a[1], b[1])

    return (
        st.builds(infix, st.sampled_from(list(INFIX)), inner, inner)
        | st.builds(call, st.sampled_from(list(CALLS)), inner)
        | st.builds(least, inner, inner)
    )


@given(st.recursive(leaves, branches, max_leaves=12))
def test_any_formula_gives_what_python_does(tree):
    assert value(tree[0]) == pytest.approx(tree[1], rel=1e-9, nan_ok=True)


@given(
    st.lists(st.tuples(st.sampled_from(["+", "-", "*", "/", "* -"]), st.integers(1, 9)), max_size=8)
)
def test_precedence_is_that_of_arithmetic(steps):
    terms = [3.0]
    for sign, number in steps:
        if sign in "+-":
            terms.append(number if sign == "+" else -number)
        else:
            terms[-1] *= {"*": number, "/": 1 / number, "* -": -number}[sign]
    assert value("3" + "".join(f" {sign}{x}" for sign, x in steps)) == pytest.approx(sum(terms))


@given(st.text(min_size=1, max_size=30))
def test_any_tag_name_can_be_quoted(name):
    assert value(f"2 * {quoted(name)}", {name: 4.0}) == 8


@given(st.text("ab01.e+-*/^()<>=!,`'\" minfort\n", max_size=30) | st.text(max_size=20))
def test_any_text_is_a_formula_or_is_refused_with_its_place(text):
    try:
        formula = parse(text)
    except SoftsensorError as error:
        assert "at character" in str(error) and str(error).endswith("^")
    else:
        assert sum(1 - step.op.operands for step in formula.steps) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2", -6.25), ("2^3^2", 512), ("2**-1", 0.5), ("0 < a < 2", 0), ("1 < a <= 2.5", 1),
        ("not a > 3 AND b < 0", 1), ("a > 3 or b < 0 and a < 0", 0),
        ("max(a, b, 9) + log10(100)", 11),
        ("if(`TI-101 [°C]` > 0, a / `TI-101 [°C]`, 5)", 5), ("'FIC1.PV' - \"a\"", 4.5),
        ("min(a / `TI-101 [°C]`, 5)", np.nan), ("a < 0 and log(b) > 0", 0),
    ],
)  # fmt: skip
def test_examples(text, expected):
    assert value(text) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "said", "at"),
    [
        ("a + * b", "expected a number", 5), ("a = 1", "==", 3), ("(a + 1", r"`\)`", 7),
        ("sin(a)", "no function 'sin'", 1), ("1,5 * a", "point", 2), ("a + `b", "never closed", 5),
        ("__import__('os').system('x')", "no function", 1), ("log(a, 2)", "one argument", 1),
        ("(" * 500 + "a" + ")" * 500, "nested", 52), ("top temp", "backquotes", 5),
    ],
)  # fmt: skip
def test_a_mistake_is_pointed_at(text, said, at):
    with pytest.raises(SoftsensorError, match=f"{said}.*at character {at}:"):
        parse(text)


def test_size_is_limited_also_through_other_formulas():
    with pytest.raises(SoftsensorError, match=f"{MOST_CHARACTERS} characters"):
        parse("a+" * MOST_CHARACTERS + "a")
    doubling = {f"x{k + 1}": f"x{k} * x{k}" for k in range(60)}
    with pytest.raises(SoftsensorError, match="steps"):
        Definition(calculated=doubling)
    with pytest.raises(SoftsensorError, match="circle"):
        Definition(calculated={"p": "q + 1", "q": "2 * p"})
