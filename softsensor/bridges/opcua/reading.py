"""Subscribe to tags and analysers, and turn what the server reports into readings and labs."""

import math
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from asyncua import Client, ua

from softsensor.bridges.inbound import BAD, HeldTags, Reading
from softsensor.bridges.opcua.config import OpcuaConfig
from softsensor.bridges.opcua.nodes import NODES_AT_ONCE, plain, read, standard_node, status_of
from softsensor.bridges.outbox import Outbox
from softsensor.bridges.state import State
from softsensor.logs import log
from softsensor.tables import Lab, iso

LONGEST_INTERVAL = 0.5  # seconds between the server's reports, or its signs of life
SETTLE_SECONDS = 1.0  # for a result's sample time, which is written apart from its value


def reading_of(data: ua.DataValue) -> Reading:
    """A bad value often carries a plausible number, so the status code decides."""
    value, status = plain(data), status_of(data)
    if status.is_bad() or not isinstance(value, int | float) or not math.isfinite(value):
        return BAD
    return Reading(float(value), "good" if status.is_good() else "uncertain")


def seconds_of(moment: object) -> float | None:
    """Servers write an unset time as the year 1601 or 9999."""
    return (
        moment.timestamp() if isinstance(moment, datetime) and 1970 < moment.year < 5000 else None
    )


def stamp_of(data: ua.DataValue) -> float | None:
    return seconds_of(data.SourceTimestamp) or seconds_of(data.ServerTimestamp)


class Result(NamedTuple):
    output: str
    value: float
    shown_at: float
    due: float  # by the monotonic clock
    found: bool  # it was there when we subscribed


class Subscriber:
    """One session's subscription. asyncua calls `datachange_notification`."""

    def __init__(
        self, config: OpcuaConfig, client: Client, nodes: dict[str, ua.NodeId], held: HeldTags
    ) -> None:
        self._config, self._client, self._nodes, self._held = config, client, nodes, held
        self._takers: list[tuple[Callable[[str, ua.DataValue], None], str]] = [
            *((self._take_tag, name) for name in config.tags),
            *((self._take_result, name) for name in config.labs),
        ]
        self._results: dict[str, Result] = {}
        self._reported: set[str] = set()
        self._ahead, self._started = 0.0, ""  # the server's clock, and when it was started
        self._interval = 1000 * min(config.period / 2, LONGEST_INTERVAL)
        self._unknown: dict[int, ua.MonitoredItemCreateRequest] = {}

    async def subscribe(self) -> None:
        await self._ask_server()
        wanted = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=self._interval,
            RequestedMaxKeepAliveCount=round(1000 * LONGEST_INTERVAL / self._interval),
            RequestedLifetimeCount=round(60_000 / self._interval),
        )
        self._subscription = await self._client.create_subscription(wanted, self)
        self._subscribed_at = time.monotonic()
        sources = [(tag.node, bool(tag.stale_after)) for tag in self._config.tags.values()]
        sources += [(analyser.node, False) for analyser in self._config.labs.values()]
        self._unknown = {index: self._item(index, *each) for index, each in enumerate(sources)}
        for index, status in (await self.add_unknown()).items():
            name = self._takers[index][1]
            log.error("node_refused", name=name, node=sources[index][0], reason=status.name)

    def _item(self, index: int, node: str, stamped: bool) -> ua.MonitoredItemCreateRequest:
        options = ua.MonitoringParameters(index, self._interval, QueueSize=1, DiscardOldest=True)
        if stamped:
            options.Filter = ua.DataChangeFilter(ua.DataChangeTrigger.StatusValueTimestamp)
        what = ua.ReadValueId(self._nodes[node], ua.AttributeIds.Value)
        return ua.MonitoredItemCreateRequest(what, ua.MonitoringMode.Reporting, options)

    async def add_unknown(self) -> dict[int, ua.StatusCode]:
        """Try the nodes not yet subscribed to: a server that has just started may lack some."""
        refused: dict[int, ua.StatusCode] = {}
        indices = list(self._unknown)
        for first in range(0, len(indices), NODES_AT_ONCE):
            part = indices[first : first + NODES_AT_ONCE]
            answers = await self._subscription.create_monitored_items(
                self._unknown[i] for i in part
            )
            refused |= {
                i: a for i, a in zip(part, answers, strict=True) if isinstance(a, ua.StatusCode)
            }
        self._unknown = {index: self._unknown[index] for index in refused}
        return refused

    async def _ask_server(self) -> None:
        ids = ua.ObjectIds
        wanted = ids.Server_ServerStatus_State, ids.Server_ServerStatus_CurrentTime
        nodes = [standard_node(each) for each in (*wanted, ids.Server_ServerStatus_StartTime)]
        state, now, started = map(plain, await read(self._client, nodes))
        if state != ua.ServerState.Running:
            raise ConnectionError(f"the server is not running; its state is {state}")
        self._ahead, self._started = (seconds_of(now) or time.time()) - time.time(), str(started)

    async def confirm(self) -> None:
        """Vouch for the held readings a while longer, if server and subscription both live."""
        await self._ask_server()
        heard = self._subscription.last_publish_at or self._subscribed_at
        self._held.trusted_until = heard + self._config.server.timeout
        if time.monotonic() > self._held.trusted_until:
            raise ConnectionError("the server has stopped reporting on our subscription")

    def datachange_notification(self, node: Any, value: Any, notice: Any) -> None:
        take, name = self._takers[notice.monitored_item.ClientHandle]
        take(name, notice.monitored_item.Value)

    def status_change_notification(self, notice: Any) -> None:
        self._held.trusted_until = -math.inf

    def _take_tag(self, name: str, data: ua.DataValue) -> None:
        reading = reading_of(data)
        if patience := self._config.tags[name].stale_after:
            now = time.time() + self._ahead
            age = max(now - (stamp_of(data) or now), 0)
            reading = reading._replace(expires=time.monotonic() + patience - age)
        self._held.readings[name] = reading

    def _take_result(self, output: str, data: ua.DataValue) -> None:
        reading = reading_of(data)
        if reading.value is not None and reading.quality == "good":
            shown_at = stamp_of(data) or time.time() + self._ahead
            waiting = self._results.get(output)
            due = waiting.due if waiting else time.monotonic() + SETTLE_SECONDS
            found = output not in self._reported
            self._results[output] = Result(output, reading.value, shown_at, due, found)
            self._reported.add(output)

    async def pass_results(self, state: State, outbox: Outbox) -> None:
        for output in [name for name, r in self._results.items() if r.due <= time.monotonic()]:
            result, analyser = self._results.pop(output), self._config.labs[output]
            value, started = state.recall("analyser", output) or (None, None)
            # A server stamps what it holds at its start with that time, however old it is.
            undated = result.found and started != self._started and not analyser.sampled_at
            labs = [] if undated or result.value == value else await self._labs(result)
            with state.transaction():
                outbox.put([(lab, "none") for lab in labs])
                state.remember("analyser", output, note=[result.value, self._started])

    async def _labs(self, result: Result) -> list[Lab]:
        analyser = self._config.labs[result.output]
        sampled_at: float | None = result.shown_at - (analyser.delay or 0)
        if analyser.sampled_at:
            (data,) = await read(self._client, [self._nodes[analyser.sampled_at]])
            sampled_at = seconds_of(plain(data)) if status_of(data).is_good() else None
        if sampled_at is None:
            reason = "its `sampled_at` node holds no good DateTime"
            log.error("result_unusable", output=result.output, value=result.value, reason=reason)
            return []
        return [Lab(iso(sampled_at), result.output, sampled_at, result.value)]
