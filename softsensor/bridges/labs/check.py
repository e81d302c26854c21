"""The lab folder bridge's dry run. It only reads."""

import time
from collections.abc import Iterator

from softsensor.bridges.checks import CLOCK_SECONDS, Finding, check_runtime
from softsensor.bridges.labs import folder
from softsensor.bridges.labs.config import LabsConfig
from softsensor.errors import DataError
from softsensor.tables import Lab, iso

CHECKED_FILES = 20  # the newest


def dry_run(config: LabsConfig) -> Iterator[Finding]:
    config.reading.options()  # a wrong zone is an error even with no file to read
    outputs = list(config.outputs)
    try:
        found = folder.exports(config)
        yield Finding("ok" if found else "warning", f"{config.folder} has {len(found)} exports")
    except OSError as error:
        found = {}
        yield Finding("problem", f"cannot read the folder {config.folder}: {error.strerror}")
    for path, stamp in list(found.items())[-CHECKED_FILES:]:
        try:
            labs, notes = folder.results(path.name, folder.contents(path, stamp), config)
        except (DataError, OSError) as error:
            yield Finding("problem", str(error))
            continue
        outputs += [lab.output for lab in labs]
        yield _check_results(path.name, labs)
        yield from (Finding("warning", note) for note in notes)
    yield from check_runtime(config.runtime, outputs=outputs)


def _check_results(name: str, labs: list[Lab]) -> Finding:
    if not labs:
        return Finding("warning", f"{name} has no results to send")
    latest = max(lab.sampled_at for lab in labs)
    text = f"{name} has {len(labs)} results, the last sampled at {iso(latest)}"
    if latest > time.time() + CLOCK_SECONDS:
        return Finding("problem", f"{text}, which is yet to come; check timezone and date_order")
    return Finding("ok", text)
