"""Hold the tags that are Sparkplug metrics, and ask for a rebirth when they are not known."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from softsensor.bridges.checks import CLOCK_SECONDS, some
from softsensor.bridges.inbound import BAD, Frame, HeldTags, Reading
from softsensor.bridges.mqtt.config import MqttConfig
from softsensor.bridges.mqtt.sparkplug import payloads
from softsensor.bridges.mqtt.sparkplug.payloads import Metric
from softsensor.bridges.mqtt.sparkplug.session import EdgeSession, Message
from softsensor.bridges.mqtt.topics import SPARKPLUG
from softsensor.errors import Refused

TOPIC = re.compile(
    r"[^/]+/(?P<group>[^/]+)/(?P<kind>(?:N|(?P<of_device>D))(?:BIRTH|DATA|DEATH))/(?P<node>[^/]+)"
    r"(?(of_device)/(?P<device>[^/]+))"
)
LOOK_SECONDS = 0.1  # between looks at the nodes, of which there may be thousands
REBIRTH_SECONDS = 1.0  # for the births of devices to follow their node's
ANSWER_SECONDS = 5.0  # for a birth to follow a request
LONGEST_PAUSE = 60.0  # between requests to a node that does not answer


class EdgeNode:
    def __init__(self, name: str) -> None:
        self.name = name  # GROUP/NODE
        self.tags: dict[str | None, dict[str, list[str]]] = {}  # by device and metric
        self.session: EdgeSession | None = None
        self.heard_at = self.asked_at = -math.inf  # by the monotonic clock
        self.unanswered = 0  # requests since its last birth

    def topic(self, kind: str) -> str:
        return f"{SPARKPLUG}/{self.name.replace('/', f'/{kind}/')}"


class Host:
    def __init__(
        self,
        config: MqttConfig,
        held: HeldTags,
        history: Callable[[Frame], object],
        warn: Callable[..., None],
    ) -> None:
        self._config, self._held, self._history, self._warn = config, held, history, warn
        self.nodes: dict[str, EdgeNode] = {}
        for name, tag in config.tags.items():
            if tag.edge_node and tag.metric:
                node = self.nodes.setdefault(tag.edge_node, EdgeNode(tag.edge_node))
                node.tags.setdefault(tag.device, {}).setdefault(tag.metric, []).append(name)
        self._looked_at = -math.inf

    def take(self, topic: str, data: bytes) -> None:
        parts = TOPIC.fullmatch(topic)
        if parts and (node := self.nodes.get(f"{parts['group']}/{parts['node']}")):
            try:
                self._take(node, Message(parts["kind"], parts["device"], payloads.decode(data)))
            except Refused as error:
                self._end(node, str(error))

    def _take(self, node: EdgeNode, message: Message) -> None:
        if message.kind == "NDEATH":
            # The broker may send the will of an earlier connection after the next birth.
            numbers = {
                payloads.session_number(message.payload),
                node.session and node.session.number,
            }
            if len(numbers - {None}) < 2:
                self._end(node, "it has gone offline")
            else:  # in case it is not that, count the node as silent
                node.heard_at = min(node.heard_at, time.monotonic() - self._config.edge_timeout)
            return
        node.heard_at = time.monotonic()
        if message.kind == "NBIRTH":
            # This ends the births of its devices. New ones follow, for those still there.
            self._forget(node, after=REBIRTH_SECONDS)
            node.session, node.unanswered = EdgeSession(message.payload, node.tags.keys()), 0
        if session := node.session:
            for due in session.in_order(message, node.heard_at):
                self._apply(node, due, session.read(due))

    def _apply(self, node: EdgeNode, message: Message, metrics: list[Metric]) -> None:
        kind, device, payload = message
        tags, now = node.tags.get(device, {}), time.time()
        readings = {} if kind.endswith("DATA") else {n: BAD for each in tags.values() for n in each}
        past: dict[float, dict[str, Reading]] = defaultdict(dict)
        for metric in (each for each in metrics if each.name in tags):
            names = tags[metric.name]
            age = now - (metric.t or payload.timestamp / 1000 or now)
            # A birth has the time of the last change, however long ago. Other news should be new.
            late = kind.endswith("DATA") and abs(age) > self._config.edge_timeout
            for name in () if metric.historical else names:
                readings[name] = BAD if late else self._until_stale(name, metric, age)
            if late and not metric.historical:
                self._complain(node, "metric_late", f"{metric.name} is stamped {age:.0f} s ago")
            if (late or metric.historical) and metric.t and age > -CLOCK_SECONDS:
                past[metric.t] |= dict.fromkeys(names, metric.reading)
            elif metric.historical:
                self._complain(node, "history_dropped", f"{metric.name} has no time in the past")
        self._held.readings.update(readings)
        for t, each in past.items():
            self._history(Frame(t, each))
        if kind.endswith("BIRTH") and (missing := tags.keys() - {each.name for each in metrics}):
            owner = f"device {device}" if device else "the node"
            self._complain(node, "metric_unknown", f"{owner} has no metric {some(missing)}")

    def _until_stale(self, name: str, metric: Metric, age: float) -> Reading:
        if not (patience := self._config.tags[name].stale_after):
            return metric.reading
        return metric.reading._replace(expires=time.monotonic() + patience - max(age, 0))

    def _complain(self, node: EdgeNode, kind: str, reason: str) -> None:
        self._warn(kind, topic=node.topic("+"), reason=reason)

    def _forget(self, node: EdgeNode, after: float = 0) -> None:
        readings, end = self._held.readings, time.monotonic() + after
        for metrics in node.tags.values():
            for name in (name for names in metrics.values() for name in names):
                readings[name] = readings[name]._replace(expires=min(readings[name].expires, end))

    def _end(self, node: EdgeNode, reason: str) -> None:
        node.session = None
        self._forget(node)
        self._complain(node, "edge_node_lost", reason)

    def lose(self) -> None:
        for node in self.nodes.values():
            node.session, node.unanswered = None, 0

    def requests(self) -> Iterator[tuple[str, bytes]]:
        """Call this often. It ends the sessions that have lapsed, and gives what to publish.

        A node can hang or leave without a death, so one that is silent must prove itself too.
        """
        if (now := time.monotonic()) < self._looked_at + LOOK_SECONDS:
            return
        self._looked_at = now
        for node in self.nodes.values():
            silence = now - node.heard_at - self._config.edge_timeout
            try:
                if node.session:
                    node.session.check_complete(now)
                    if silence > ANSWER_SECONDS:
                        raise Refused("it is silent, and does not answer a rebirth request")
            except Refused as error:
                self._end(node, str(error))
            pause = min(ANSWER_SECONDS * max(node.unanswered, 1), LONGEST_PAUSE)
            if (silence > 0 or not node.session) and now >= node.asked_at + pause:
                node.asked_at, node.unanswered = now, node.unanswered + 1
                yield node.topic("NCMD"), payloads.rebirth_request()
