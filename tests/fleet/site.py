"""A runtime whose sensors a test replaces by reloading, which is quicker than starting another."""

import json

from tests.live import Live


def toml(sensors, head=""):
    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {inline(v)}" for k, v in value.items()) + "}"
        return json.dumps(value, default=str)

    lines = [f"{name} = {inline(keys)}" for name, keys in sensors.items()]
    return "\n".join([head, "[sensors]", *lines])


class Site(Live):
    def __init__(self, folder, sensors, head="", **options):
        super().__init__(folder / "site.toml", folder, **options)
        self.folder, self.head = folder, head
        self.write(sensors)

    def write(self, sensors):
        self.source.write_text(toml(sensors, self.head))

    def serve(self, **sensors):
        self.write(sensors)
        reply = self.client.request("reload")
        return {key: reply[key] for key in ("added", "changed", "removed") if reply[key]}

    def push(self, frames, rename=str, quality=None):
        for t, row in zip(frames.times.tolist(), frames.values.tolist(), strict=True):
            self.client.send(t, dict(zip(map(rename, frames.tags), row, strict=True)), quality)

    def answers(self, frames, sensors, **how):
        """Send frames, and check that each of these sensors, and no other, answers each once."""
        self.push(frames, **how)
        found = {name: [] for name in sensors}
        for each in self.receive(len(frames) * len(sensors)):
            found[each["sensor"]].append(each)
        for published in found.values():
            assert [each["t"] for each in published] == frames.times.tolist()
        return found

    def of(self, sensor):
        return self.client.status(sensor)["sensors"][sensor]


def values(published, output):
    return [each["values"][output] for each in published]
