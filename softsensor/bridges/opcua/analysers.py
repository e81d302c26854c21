"""Turn what an analyser's nodes show into labs."""

import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from asyncua import ua

from softsensor.bridges.opcua.clock import ServerClock
from softsensor.bridges.opcua.config import Analyser
from softsensor.bridges.opcua.nodes import (
    Services,
    number_of,
    plain,
    seconds_of,
    stamp_of,
    status_of,
)
from softsensor.bridges.opcua.samples import Labs, Sample, pair_up
from softsensor.bridges.opcua.subscription import Item
from softsensor.bridges.outbox import Outbox
from softsensor.bridges.state import State
from softsensor.logs import log
from softsensor.tables import Lab, iso

SETTLE_SECONDS = 1.0  # for a result's value and sample time, which are written one after the other


class Change(NamedTuple):
    due: float  # by the monotonic clock
    data: ua.DataValue


def _result(data: ua.DataValue) -> float | None:
    return number_of(data) if status_of(data).is_good() else None


class Analysers:
    """For one session. The state remembers what each showed last."""

    def __init__(
        self,
        analysers: Mapping[str, Analyser],
        services: Services,
        nodes: dict[str, ua.NodeId],
        clock: ServerClock,
    ) -> None:
        self._analysers, self._services = analysers, services
        self._nodes, self._clock = nodes, clock
        self._shown: dict[tuple[str, str], object] = {}  # by output and node
        self._changes: dict[str, Change] = {}
        self._followed: set[str] = set()  # outputs whose first result in this session is behind us

    def items(self) -> Iterator[tuple[tuple[str, str], Item]]:
        for output, analyser in self._analysers.items():
            for node in filter(None, (analyser.node, analyser.sampled_at)):
                take = partial(self._take, output, node)
                yield (output, node), Item(self._nodes[node], take, analyser.stamps_results)

    def _take(self, output: str, node: str, data: ua.DataValue) -> None:
        analyser = self._analysers[output]
        stamp = data.SourceTimestamp if analyser.stamps_results else None
        shown = _result(data) if node == analyser.node else plain(data), status_of(data), stamp
        is_news = self._shown.get((output, node)) != shown  # a polled node repeats itself
        self._shown[output, node] = shown
        if is_news and (analyser.sampled_at or _result(data) is not None):
            earlier = self._changes.get(output)
            due = earlier.due if earlier else time.monotonic() + SETTLE_SECONDS
            self._changes[output] = Change(due, data)

    async def pass_results(self, state: State, outbox: Outbox) -> None:
        for output in [name for name, c in self._changes.items() if c.due <= time.monotonic()]:
            data, analyser = self._changes.pop(output).data, self._analysers[output]
            if analyser.sampled_at:
                both = [self._nodes[analyser.node], self._nodes[analyser.sampled_at]]
                data, moment = await self._services.read(both)
                labs = partial(self._by_time_node, data, moment)
            else:
                labs = partial(self._by_source_time, data)
            with state.transaction():
                outbox.put(labs(output, state))
            self._followed.add(output)

    def _by_source_time(self, data: ua.DataValue, output: str, state: State) -> Labs:
        analyser, value = self._analysers[output], number_of(data)
        stamp = seconds_of(data.SourceTimestamp)
        last, started, *last_stamp = state.recall("analyser", output) or (None, None)
        state.remember("analyser", output, note=[value, self._clock.started, stamp])
        # A server stamps what it holds at its start with that time, however old it is.
        undated = output not in self._followed and started != self._clock.started
        restamped = analyser.stamps_results and last_stamp not in ([], [stamp])
        if value is None or undated or (value == last and not restamped):
            return []
        sampled_at = (stamp_of(data) or self._clock.now()) - (analyser.delay or 0)
        return [(Lab(iso(sampled_at), output, sampled_at, value), "none")]

    def _by_time_node(
        self, data: ua.DataValue, moment: ua.DataValue, output: str, state: State
    ) -> Labs:
        value = _result(data)
        sampled_at = seconds_of(plain(moment)) if status_of(moment).is_good() else None
        if value is not None and sampled_at is None:
            reason = "its `sampled_at` node holds no good DateTime"
            log.error("result_unusable", output=output, value=value, reason=reason)
        last = Sample(*state.recall("sample", output) or ())
        sample, labs = pair_up(output, last, value, sampled_at, output in self._followed)
        state.remember("sample", output, note=sample)
        return labs
