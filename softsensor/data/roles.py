"""Finds the columns that hold a tag's name, a value, a quality or a lab's details."""

import re

from softsensor.data.header import Header
from softsensor.data.timing import When, content
from softsensor.data.words import BAD, GOOD, is_called, plain

_LAB_ROLES = ("id", "revision", "point", "qualifier", "withdrawn")


def find_roles(
    header: Header, free: list[int], given: dict[str, int], whens: list[When], labs: bool
) -> dict[str, int]:
    names, roles = header.names, dict(given)
    holds = {i: content(header, i) for i in free}

    def called(role: str) -> list[int]:
        return [i for i in free if i not in roles.values() and is_called(role, names[i])]

    for role in ("unit", "zone", *(_LAB_ROLES if labs else ())):
        for i in called(role):
            if plain(names[i]) == "sample" and not re.search(r"\d", "".join(header.samples[i])):
                continue  # it names where samples are taken, not each sample
            if role in ("id", "revision", "withdrawn") or holds[i] != "number":
                roles.setdefault(role, i)
    spare = [i for i in free if i not in roles.values() and not is_called("quality", names[i])]
    spare = [i for i in spare if not is_called("remark", names[i]) and not is_counter(header, i)]
    numbers = [i for i in spare if holds[i] == "number"]
    texts = [i for i in spare if holds[i] == "text" and _is_full(header, i)]
    named = sorted(called("value"), key=lambda i: holds[i] != "number")
    values = named or (numbers if len(numbers) == 1 else [])
    tags = [i for i in called("tag") if holds[i] == "text" or (named and holds[i] == "number")]
    tags.sort(key=lambda i: (holds[i] != "text", names[i].lower() in ("name", "analysis")))
    when = whens[0] if whens else ()
    if not tags and len(texts) == 1 and when and (named or _tells_apart(header, texts[0], when)):
        tags = texts
    if not tags and labs and named:  # to a lab, a quality can be the thing it measures
        tags = [i for i in called("quality") if holds[i] == "text" and not _has_states(header, i)]
        tags = [i for i in tags if plain(names[i]) == "quality"]
    if "tag" in roles or (tags and (values or "value" in roles)):
        for role, found in (("tag", tags), ("value", values), ("quality", called("quality"))):
            if found := [i for i in found if i not in roles.values()]:
                roles.setdefault(role, found[0])
    elif labs and (states := [i for i in called("quality") if holds[i] == "text"]):
        roles.setdefault("quality", states[0])
    key = (*when, roles["tag"]) if "tag" in roles else when
    for i in texts if labs else ():
        if i not in roles.values() and _tells_apart(header, i, key):
            roles.setdefault("point", i)
    return roles


def _is_full(header: Header, column: int) -> bool:
    return 10 * sum(not row[column] for row in header.rows) < len(header.rows) + 10


def _tells_apart(header: Header, column: int, key: tuple[int, ...]) -> bool:
    """Whether rows often share the key but differ in this column."""
    pairs = {(tuple(row[i] for i in key), row[column]) for row in header.rows}
    keys, values = ({pair[side] for pair in pairs} for side in (0, 1))
    retests = any(re.search("(?i)re-?(test|run|peat)|correct", str(value)) for value in values)
    return 2 * len(pairs) >= 3 * len(keys) and not retests


def _has_states(header: Header, column: int) -> bool:
    cells = {cell.lower() for cell in header.samples[column]} - {"true", "y", "yes"}
    return any(GOOD.fullmatch(cell) or BAD.fullmatch(cell) for cell in cells)


def is_counter(header: Header, column: int) -> bool:
    name = header.names[column]
    # In capitals, NO is nitric oxide.
    whole = name != "NO" and all(cell.isdigit() for cell in header.samples[column])
    return not name or (whole and is_called("counter", name))


def find_flags(header: Header, values: list[int], given: int | None) -> dict[int, int]:
    """Quality columns of a wide table: "TI101 quality", one after each tag, or one for the row."""
    owners = {plain(header.names[i]).removesuffix(" value"): i for i in values}
    flags, bare = {}, []
    for i in values:
        cells, name = set(header.samples[i]), plain(header.names[i])
        owner, _, last = name.rpartition(" ")
        if not is_called("quality", last) and last != "q":
            continue
        if (_has_states(header, i) and content(header, i) == "text") or (
            "192" in cells and len(cells) < 6
        ):
            if owner in owners:
                flags[owners[owner]] = i
            elif is_called("quality", name):
                bare.append(i)
    if len(bare) > 1:
        return {i - 1: i for i in bare} | flags
    return {i: row for row in ([given] if given is not None else bare) for i in values} | flags
