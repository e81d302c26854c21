"""Which sensor an output belongs to. Bridges name one as OUTPUT or as SENSOR/OUTPUT."""

from collections import defaultdict

from softsensor.client import Message
from softsensor.errors import Refused


class Directory:
    def __init__(self, sensors: Message) -> None:
        """`sensors` is that part of the runtime's status."""
        self._owners: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for sensor, status in sensors.items():
            for output in status["outputs"]:
                for name in (output, f"{sensor}/{output}"):
                    self._owners[name].append((sensor, output))

    def find(self, name: str) -> tuple[str, str]:
        """The sensor and its output."""
        owners = self._owners.get(name, [])
        if len(owners) == 1:
            return owners[0]
        if owners:
            choices = " or ".join("/".join(owner) for owner in owners[:3])
            raise Refused(f"several sensors have the output {name!r}; name it as {choices}")
        known = ", ".join(list(self._owners)[1:20:2])
        raise Refused(f"the runtime has no output {name!r}; it has {known}")
