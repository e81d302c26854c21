"""Give each sensor its own tags out of the frames, and the outputs of the sensors that feed it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from softsensor.engine.frames.predictions import Predictions
from softsensor.errors import ConfigError
from softsensor.service.served import Wired
from softsensor.tables import Block, Mark
from softsensor.wire.frames import Batch

Sensor = TypeVar("Sensor", bound=Wired)
MOST_REMEMBERED_TAGS = 200_000  # over all the sets of tags seen; the routes are then made afresh
GRADE_MARKS = np.array([Mark.GOOD, Mark.UNCERTAIN, Mark.BAD], np.uint8)


class Route(NamedTuple, Generic[Sensor]):
    served: Sensor
    sources: np.ndarray  # columns of the batch
    targets: np.ndarray  # the sensor's columns that they fill
    is_whole: bool  # the batch has just the sensor's tags, in its order

    def select(self, block: Block) -> Block:
        if self.is_whole:
            return block
        shape = (len(block.times), len(self.served.bundle.tags))
        values, marks = np.zeros(shape), np.full(shape, Mark.ABSENT.value, np.uint8)
        values[:, self.targets] = block.values[:, self.sources]
        marks[:, self.targets] = block.marks[:, self.sources]
        return Block(block.times, values, marks)


class Router(Generic[Sensor]):
    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._takers: dict[str, list[tuple[Sensor, int]]] = defaultdict(list)
        for served in sensors:
            for name, column in served.columns.items():
                self._takers[name].append((served, column))
        self._routes: dict[tuple[str, ...], list[Route[Sensor]]] = {}
        self._remembered = 0
        self.feeds = self._link(sensors)
        order = TopologicalSorter[Sensor]()
        for served, routes in self.feeds.items():
            for route in routes:
                order.add(route.served, served)
        try:
            self.chained = list(order.static_order())  # those that feed or are fed, in order
        except CycleError as error:
            names = " -> ".join(served.name for served in error.args[1])
            raise ConfigError(f"sensors feed each other in a circle: {names}") from None

    def _link(self, sensors: Sequence[Sensor]) -> dict[Sensor, list[Route[Sensor]]]:
        """An output is a tag as SENSOR/OUTPUT and, less firmly, under its own prefixed name."""
        offers: dict[tuple[Sensor, int], list[tuple[bool, Sensor, int]]] = defaultdict(list)
        for served in sensors:
            for index, output in enumerate(served.bundle.output_names):
                for firm, prefix in ((True, f"{served.name}/"), (False, served.prefix)):
                    for place in self._takers.get(prefix + output, ()):
                        offers[place].append((firm, served, index))
        feeds: dict[Sensor, list[Route[Sensor]]] = defaultdict(list)
        for (taker, column), found in offers.items():
            found = [each for each in found if each[0]] or found
            if len(found) > 1:
                tag = taker.bundle.tags.names[column]
                names = [f"{s.name}/{s.bundle.output_names[i]}" for _, s, i in found[:3]]
                raise ConfigError(
                    f"tag {tag} of sensor {taker.name} could be {' or '.join(names)}; "
                    f'choose with aliases = {{ "{names[0]}" = "{tag}" }}'
                )
            _, served, index = found[0]
            feeds[served].append(Route(taker, np.array([index]), np.array([column]), False))
        return dict(feeds)

    def _route(self, tags: Sequence[str]) -> list[Route[Sensor]]:
        pairs: dict[Sensor, list[tuple[int, int]]] = defaultdict(list)
        for source, name in enumerate(tags):
            for served, column in self._takers.get(name, ()):
                pairs[served].append((source, column))
        routes = []
        for served, found in pairs.items():
            sources, targets = np.array(found).T
            same = len(tags) == len(found) == len(served.bundle.tags)
            routes.append(
                Route(served, sources, targets, same and np.array_equal(sources, targets))
            )
        return routes

    def split(self, batches: Iterable[Batch]) -> tuple[dict[Sensor, Block], int]:
        """Each sensor's frames, and how many frames no sensor has a use for."""
        blocks: dict[Sensor, list[Block]] = {}
        unused = 0
        for tags, block in batches:
            if (routes := self._routes.get(tags)) is None:
                if self._remembered > MOST_REMEMBERED_TAGS:
                    self._routes, self._remembered = {}, 0
                routes = self._routes[tags] = self._route(tags)
                self._remembered += sum(1 + len(tag) // 64 for tag in tags)
            unused += 0 if routes else len(block.times)
            for route in routes:
                blocks.setdefault(route.served, []).append(route.select(block))
        return {served: _joined(parts) for served, parts in blocks.items()}, unused


def _joined(blocks: list[Block]) -> Block:
    return blocks[0] if len(blocks) == 1 else Block(*map(np.concatenate, zip(*blocks, strict=True)))


def fed(route: Route[Sensor], published: list[Predictions], own: Block | None) -> Block:
    """A sensor's frames with another's predictions in them: one frame for each time, as before."""
    feed = _joined([Block(p.times, p.numbers[:, 0], GRADE_MARKS[p.grades()]) for p in published])
    feed = route.select(feed)
    if own is None:
        return feed
    order = np.argsort(own.times, kind="stable")
    rows = order[np.minimum(own.times[order].searchsorted(feed.times), len(order) - 1)]
    matched = own.times[rows] == feed.times
    values, marks, cells = own.values.copy(), own.marks.copy(), np.ix_(rows[matched], route.targets)
    values[cells], marks[cells] = (part[matched][:, route.targets] for part in feed[1:])
    merged = _joined([Block(own.times, values, marks), feed.take(~matched)])
    return merged if matched.all() else merged.take(np.argsort(merged.times, kind="stable"))


def unfed(route: Route[Sensor], own: Block) -> Block:
    """A sensor's frames while the one that feeds it has nothing: its last value must not stand."""
    values, marks = own.values.copy(), own.marks.copy()
    values[:, route.targets], marks[:, route.targets] = np.nan, Mark.BAD
    return Block(own.times, values, marks)
