"""Answer control requests: labs, status and commands."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from softsensor.engine import commands
from softsensor.engine.intake import lab_fields
from softsensor.engine.ledger import Receipt
from softsensor.engine.status import status
from softsensor.errors import Refused, SoftsensorError
from softsensor.model.bundle import MAX_BYTES, Bundle
from softsensor.service.served import Served
from softsensor.service.sockets import Incoming
from softsensor.wire.control import Command, Install, LabResult, Status, read_request
from softsensor.wire.keys import allows

if TYPE_CHECKING:
    from softsensor.service.runtime import Runtime

Reply = dict[str, Any]


class Control:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._upload, self._uploader = bytearray(), b""

    def answer(self, incoming: Incoming) -> Reply:
        runtime = self._runtime
        try:
            request = read_request(incoming.body)
            if not allows(incoming.role, request.needs):
                raise Refused(
                    f"{request.op} needs the {request.needs} role; this key has {incoming.role}"
                )
            if isinstance(request, Status):
                reply = self._status(request)
            elif isinstance(request, LabResult):
                reply = self._lab(request)
            elif isinstance(request, Install):
                reply = self._install(request, incoming)
            else:
                reply = self._command(request, incoming)
        except SoftsensorError as error:
            runtime.refuse("requests_refused", error)
            return {"ok": False, "error": str(error)}
        return {"ok": True} | reply

    def _status(self, request: Status) -> Reply:
        runtime = self._runtime
        chosen = (
            [runtime.fleet.find(request.sensor)]
            if request.sensor
            else runtime.fleet.sensors.values()
        )
        problems = runtime.problems()
        return {
            "healthy": not problems,
            "problems": problems,
            "now": time.time(),
            "addresses": runtime.addresses,
            "counts": dict(runtime.counts),
            "sensors": {served.name: sensor_status(served) for served in chosen},
        }

    def _lab(self, request: LabResult) -> Reply:
        """The result is on the disk before it touches the model, and before the reply."""
        runtime, lab = self._runtime, request.lab()
        served = runtime.fleet.find(request.sensor)
        outcome = served.sensor.review(lab)
        if isinstance(outcome, Receipt):
            receipt = outcome
            if receipt.state == "rejected":
                served.sensor.turn_away(lab, receipt)
                runtime.attend(served)
                runtime.store.save(durable=True)
        else:
            runtime.store.save(lab=(served.name, outcome))
            receipt = served.sensor.accept(outcome)
            runtime.attend(served)
            runtime.save()  # so that whoever has the receipt finds it in the audit trail
        served.sensor.counts[f"receipts_{receipt.state}"] += 1
        reply = receipt._asdict() | {"id": lab.id if request.id is None else request.id}
        lab = lab._replace(output=receipt.output)
        known = served.sensor.lane(lab.output).ledger.by_id.get(lab.id)
        if known and known.lab.rank >= lab.rank and lab_fields(known.lab) != lab_fields(lab):
            reply["conflict"] = known.lab.revision
        return reply

    def _command(self, request: Command, incoming: Incoming) -> Reply:
        runtime = self._runtime
        if request.op == "reload":
            return runtime.reload()
        served = runtime.fleet.find(request.sensor)
        sensor = served.sensor
        with self._audited(served, request.op, incoming):
            if request.op == "export":
                bundle = commands.export(sensor)
                runtime.store.note_bundle(served.name, bundle.checksum)
            elif request.op in ("retrain", "promote"):
                getattr(commands, request.op)(sensor, request.output)
            else:
                getattr(commands, request.op)(sensor)
        reply = {"sensor": served.name, "model": sensor.version}
        return reply | ({"bundle": bundle.to_bytes()} if request.op == "export" else {})

    def _install(self, request: Install, incoming: Incoming) -> Reply:
        served = self._runtime.fleet.find(request.sensor)
        if request.offset == 0:
            self._upload, self._uploader = bytearray(), incoming.route[0]
        if request.size > MAX_BYTES:
            raise Refused(f"a bundle may be at most {MAX_BYTES} bytes")
        if (incoming.route[0], request.offset) != (self._uploader, len(self._upload)):
            raise Refused(
                "the pieces of a bundle must come in order, from one client; send it again"
            )
        self._upload += request.data
        if len(self._upload) < request.size:
            return {"received": len(self._upload)}
        data, self._upload = bytes(self._upload), bytearray()
        bundle = Bundle.from_bytes(data)
        with self._audited(served, request.op, incoming):
            self._runtime.fleet.install(served, bundle)
        return {"sensor": served.name, "model": served.sensor.version}

    @contextmanager
    def _audited(self, served: Served, op: str, incoming: Incoming) -> Iterator[None]:
        """A change that the store could not hold is not made. A refused one leaves no trace."""
        runtime, sensor = self._runtime, served.sensor
        if op != "export":  # with a full disk, that is the way to rescue a model
            runtime.store.touch(sensor)
            runtime.store.save()
        sensor.say("command", op=op, client=incoming.client)
        try:
            yield
        except SoftsensorError:
            sensor.events.pop()
            raise
        if served.bundle is not sensor.bundle:
            served.rewire()
            runtime.fleet.rewire()
        runtime.attend(served)
        runtime.save(durable=True)


def sensor_status(served: Served) -> dict[str, Any]:
    """The engine's status, with what stands published and how long ago frames came."""
    found, latest = status(served.sensor), served.latest
    silence = time.monotonic() - served.heard_at
    fresh = latest is not None and silence <= served.patience and not served.error
    qualities, reasons = latest.verdicts(-1) if latest and fresh else ({}, {})
    for name, output in found["outputs"].items():
        numbers = [None] * 3
        if latest and fresh:
            column = latest.numbers[-1, :, latest.outputs.index(name)].tolist()
            numbers = [number if number == number else None for number in column]
        output |= zip(("value", "low", "high"), numbers, strict=True)
        output["quality"] = qualities.get(name, "bad")
        output["reasons"] = reasons.get(name, [] if fresh else ["no_data"])
    names = found["tags"]
    inputs = {name: names[column] for name, column in served.columns.items()}
    return found | {"inputs": inputs, "silence": silence, "problems": served.problems()}
