"""A commented definition to start from, with what a history shows by itself."""

import json
import math
from collections.abc import Iterator

from softsensor.data import History
from softsensor.definition.formula import quoted
from softsensor.errors import DataError
from softsensor.tables import MAX_OUTPUTS
from softsensor.training.sets import labs_by_output
from softsensor.training.stops import find_stops

LONGEST_UNIT = 100  # characters
INTRODUCTION = """\
# What you know of the plant. Give this file to `softsensor train` with --definition.
# Every key is optional. A line that is commented out is an example, to change or to remove.
# In a formula, put a tag name in `backquotes` unless it has only letters, digits, _ and dots.
"""


def starter_definition(history: History, grade: str | None) -> str:
    tags = [tag for tag in history.frames.tags if tag != grade] or ["feed"]
    outputs = list(dict.fromkeys(lab.output for lab in history.labs))[:MAX_OUTPUTS]
    lines = [INTRODUCTION, *_running(history, tags), *_grade(grade), *_calculated(tags)]
    for name in outputs:
        lines += [f"[outputs.{_text(name)}]", *_label(history, name)]
        lines += [*_advice(tags), ""] if name == outputs[0] else [""]
    if not outputs:
        lines += ["# No lab results were given. Each output may have a table like this:"]
        lines += ["# [outputs.NAME]", *_label(history, ""), *_advice(tags), ""]
    for name in history.frames.tags:
        lines += [f"[tags.{_text(name)}]", *_label(history, name), ""]
    return "\n".join(lines)


def _text(text: str) -> str:
    """As a TOML string, which has JSON's escapes but may not hold a DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _running(history: History, tags: list[str]) -> Iterator[str]:
    frames = history.frames.select(tags)
    try:
        condition = find_stops(frames, labs_by_output(history.labs, frames, math.inf)).condition
    except DataError:  # stops are told from normal running by the labs, and there are too few
        condition = None
    yield "# When the unit runs. At other times the outputs are bad, and nothing is learned."
    if condition:
        yield "# This tells the stops in the files from the rest. Check it."
        yield f"running = {_text(condition)}\n"
    else:
        yield f"# running = {_text(f'{quoted(tags[0])} > 0')}\n"


def _grade(grade: str | None) -> Iterator[str]:
    yield "# The tag that names the product, in text or codes. Each grade has its own bias."
    yield f"grade = {_text(grade)}\n" if grade else '# grade = "product_code"\n'


def _calculated(tags: list[str]) -> Iterator[str]:
    yield "# Inputs that are worked out from tags, such as ratios and compensated temperatures."
    yield "[calculated]"
    yield f"# ratio = {_text(f'{quoted(tags[-1])} / {quoted(tags[0])}')}\n"


def _label(history: History, name: str) -> Iterator[str]:
    unit = history.units.get(name)
    yield f"unit = {_text(unit[:LONGEST_UNIT])}" if unit else '# unit = ""'
    yield '# description = ""'


def _advice(tags: list[str]) -> Iterator[str]:
    examples = {
        f"inputs = [{', '.join(map(_text, tags[:3]))}]": "only these",
        f"gains = {{ {_text(tags[0])} = [0, inf] }}": "settled change for one unit of the input",
        "range = [0, 100]": "the value and its interval stay inside",
        "specification = { high = 1.5 }": "`low` too",
        'transform = "log"': "for a positive quality whose error grows with it",
        f"formula = {_text(f'0.5 * {quoted(tags[0])}')}": "the model learns what this misses",
        'incumbent = "TAG"': "an estimate to be compared with, never an input",
        'sample_window = "24h"': "labs are composites over this long",
        'update = "bias"': "labs move the bias, and leave the gains alone",
        "max_lab_step = 0.1": "the most that one lab may move the value",
    }
    return (f"# {line:<34}  # {meaning}" for line, meaning in examples.items())
