"""The OPC UA bridge's dry run. It only reads and subscribes."""

import asyncio
from collections.abc import Iterator
from datetime import datetime

from asyncua import ua

from softsensor.bridges.checks import (
    CLOCK_SECONDS,
    Finding,
    check_clock,
    check_gains,
    check_runtime,
)
from softsensor.bridges.inbound import HeldTags
from softsensor.bridges.opcua.config import OpcuaConfig, Tag
from softsensor.bridges.opcua.nodes import Services, plain, reading_of, resolve, stamp_of, status_of
from softsensor.bridges.opcua.reading import Reader
from softsensor.bridges.opcua.session import LINK_ERRORS, describe, session
from softsensor.bridges.opcua.writing import node_types
from softsensor.tables import iso

# These will not mend by themselves, as a failed transmitter's status does.
MISTAKES = ("BadNodeId", "BadAttributeIdInvalid", "BadNotReadable", "BadUserAccessDenied")
LOOK_SECONDS = 0.1


def dry_run(config: OpcuaConfig) -> Iterator[Finding]:
    try:
        yield from asyncio.run(_check_server(config))
    except LINK_ERRORS as error:
        yield Finding("problem", f"{config.server.url}: {describe(error)}")
    outputs = [*config.labs, *(config.write.outputs if config.write else ())]
    yield from check_runtime(
        config.runtime, config.tags, outputs, config.period, listens=bool(config.write)
    )
    targets = config.write.outputs if config.write else {}
    wanted = {name: {*each.gains, *each.gain_std} for name, each in targets.items()}
    yield from check_gains(config.runtime, {name: tags for name, tags in wanted.items() if tags})


async def _check_server(config: OpcuaConfig) -> list[Finding]:
    server, write, texts = config.server, config.write, config.read_nodes()
    async with session(server) as client:
        nodes = await resolve(client, [*texts, *(write.nodes() if write else ())])
        services = Services(client)
        reader = Reader(config, services, nodes, HeldTags(config.tags))
        subscribed = await _check_subscriptions(reader, config.period)
        now = reader.clock.now()
        data = dict(zip(texts, await services.read([nodes[text] for text in texts]), strict=True))
        _, problems = await node_types(services, write, nodes) if write else ({}, [])
    found = [
        Finding("warning", f"connected to {server.url}, without signing or encryption")
        if server.security == "none"
        else Finding("ok", f"connected to {server.url}, signed and encrypted"),
        check_clock("the server", reader.clock.ahead),
        *subscribed,
    ]
    for name, tag in config.tags.items():
        found.append(_check_value(f"{name} ({tag.node})", data[tag.node], now, tag))
    for name, analyser in config.labs.items():
        found.append(_check_value(f"{name} ({analyser.node})", data[analyser.node], now, None))
        if analyser.sampled_at and not isinstance(plain(data[analyser.sampled_at]), datetime):
            problems.append(f"{analyser.sampled_at}: `sampled_at` must be a DateTime node")
    if write and not problems:
        found.append(Finding("ok", f"all {len(write.nodes())} nodes under [write] can be written"))
    return found + [Finding("problem", each) for each in problems]


async def _check_subscriptions(reader: Reader, period: float) -> list[Finding]:
    """Subscribe as the bridge would, and wait until each subscription has reported twice."""
    await reader.start()
    try:
        while any(each.reports < 2 for each in reader.subscriptions):
            await asyncio.sleep(LOOK_SECONDS)
            await reader.confirm()
    except ConnectionError as error:
        return [Finding("problem", str(error))]
    found = []
    if interval := max((each.interval for each in reader.subscriptions), default=0):
        text = f"the server reports changes every {interval:g} s"
        slow = Finding("warning", f"{text}, which is longer than `period`")
        found.append(slow if interval > period else Finding("ok", text))
    if reader.polled:
        text = f"{len(reader.polled)} nodes will be polled, since {reader.why_polled}"
        found.append(Finding("warning", text))
    return found


def _check_value(what: str, data: ua.DataValue, now: float, tag: Tag | None) -> Finding:
    """With no `tag`, it is an analyser's."""
    reading, stamp, status = reading_of(data), stamp_of(data), status_of(data)
    if not status.is_good():
        is_mistake = status.name.startswith(MISTAKES)
        return Finding("problem" if is_mistake else "warning", f"{what} is {status.name}")
    if not isinstance(reading.value, float):
        text = f"{what} is not a number: {str(reading.value or plain(data))[:40]!r}"
        if reading.value and tag:
            return Finding("warning", f"{text}; only a sensor's grade may be text")
        return Finding("problem", text)
    text = f"{what} is {reading.value:g}" + (f", stamped {iso(stamp)}" if stamp else "")
    if stamp and stamp > now + CLOCK_SECONDS:
        return Finding("problem", f"{text}, which is yet to come; check the clock of its source")
    if stamp and tag and tag.stale_after and now - stamp > tag.stale_after:
        return Finding("warning", f"{text}, which is beyond its `stale_after`")
    return Finding("ok", text)
