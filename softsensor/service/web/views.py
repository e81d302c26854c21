"""The present state as JSON, in steps for the main thread."""

import time
from collections.abc import Iterator
from itertools import compress
from typing import Any

from pydantic_core import to_json

from softsensor.definition.schema import Label
from softsensor.errors import Refused
from softsensor.model.screen import Fault
from softsensor.service.control import explanation, sensor_status
from softsensor.service.runtime import Runtime
from softsensor.service.served import Served
from softsensor.service.web.desk import Steps

_BRIEF = (
    "value",
    "low",
    "high",
    "quality",
    "reasons",
    "stage",
    "held",
    "drift_since",
    "usual_error",
    "unit",
    "description",
    "specification",
    "off_spec",
)
NO_LABEL = Label()


def encode(value: object) -> bytes:
    return to_json(value, inf_nan_mode="null")


def verdict(problems: list[str]) -> bytes:
    return encode({"healthy": not problems, "problems": problems}) + b"\n"


HEALTHY = verdict([])


def health(runtime: Runtime) -> Steps:
    yield
    return verdict(runtime.problems())


def overview(runtime: Runtime) -> Steps:
    rows = []
    for served in list(runtime.fleet.sensors.values()):
        found = _status(served)
        outputs = [{key: each.get(key) for key in ("name", *_BRIEF)} for each in found["outputs"]]
        kept = ("name", "model", "mode", "silence", "silent", "late", "problems", "faults")
        rows.append(encode({key: found[key] for key in kept} | {"outputs": outputs}))
        yield
    return b'{"process":%b,"sensors":[%b]}' % (encode(_process(runtime)), b",".join(rows))


def sensor(runtime: Runtime, name: str | None) -> Steps:
    served = runtime.fleet.find(name)
    found, tags = _status(served, brief=False), []
    for tag in _tags(served):
        tags.append(tag)
        yield
    found |= {"coverage": served.config.coverage, "tags": tags}
    return encode({"process": _process(runtime), "sensor": found})


def explained(runtime: Runtime, name: str | None, output: str | None, seconds: float) -> Steps:
    yield
    served = runtime.fleet.find(name)
    output, since = output or next(iter(served.sensor.channels)), served.sensor.clock - seconds
    try:
        return encode(explanation(runtime.store, served, output, max(since, 0)))
    except Refused as error:  # a stretch with no value at one end is no fault of the page
        return encode({"refusal": str(error)})


def _process(runtime: Runtime) -> dict[str, Any]:
    troubles = {"store_error": runtime.store.error, "bridges": runtime.bridges.problems()}
    return {"now": time.time(), "sensors": len(runtime.fleet.sensors)} | troubles


def _status(served: Served, brief: bool = True) -> dict[str, Any]:
    found = sensor_status(served, brief)
    silent = found["silence"] > served.patience
    problems = [each.removeprefix(f"{served.name}: ") for each in found["problems"]]
    return found | {
        "name": served.name,
        "silent": silent,
        "faults": len(found["faults"]) if served.latest and not silent else 0,
        "problems": problems[1:] if silent else problems,  # the page words silence for itself
        "outputs": [each | {"name": name} for name, each in found["outputs"].items()],
    }


def _tags(served: Served) -> Iterator[dict[str, Any]]:
    stream, latest, bundle = served.sensor.stream, served.latest, served.sensor.bundle
    state, names = stream.screen.state, bundle.tags.names
    # The published codes also have what is found after screening, such as extrapolation.
    codes = latest.faults[-1] if latest and latest.tags == names else state["fault"]
    weighs = stream.grader.weights.T > 0
    for column, formula in reversed(bundle.tags.formulas.items()):  # a tag matters through these
        weighs[[bundle.tags.columns[name] for name in formula.tags]] |= weighs[column]
    outputs, settings = bundle.output_names, served.sensor.settings
    out_of_service = {name for name, each in settings.tags.items() if each.out_of_service}
    columns = state["reading"].tolist(), codes.tolist(), weighs
    for tag, reading, code, weighed in zip(bundle.tags.each, *columns, strict=True):
        fault = Fault(int(code)).name.lower() if code else None
        label = bundle.definition.tags.get(tag.name, NO_LABEL)
        yield {
            "name": tag.name,
            "reading": reading,
            "fault": "out_of_service" if tag.name in out_of_service else fault,
            "matters": list(compress(outputs, weighed)),
            "unit": label.unit,
            "description": label.description,
            "formula": tag.formula,
            "is_grade": tag.is_grade,
        }
