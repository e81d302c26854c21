"""False alarms, detection, tolerance of faults and recovery, on simulated columns.

uv run python -m benchmarks.drift [SEEDS]
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from softsensor import Bundle, Frames, Lab, Settings, TrainOptions, replay, train
from softsensor.backtest.plant import OUTPUTS, TAGS, Plant, simulate
from softsensor.backtest.replay import Run, unseen
from softsensor.cli.output import print_table
from softsensor.tables import Array

EVERY = 10  # rows from one lab to the next
TRAINED, STABLE_LABS, CHANGE_AFTER = 3000, 2000, 200  # rows, labs, labs
WATCHING = Settings(retrain=False)
MISTYPED, FAULTY_ROWS, TWIN_NOISE = 0.02, 10_000, 0.03
FAULT_EVERY, FROZEN_ROWS = 500, 60  # rows between freezes and between spikes, and of one freeze


class Trained(NamedTuple):
    plant: Plant
    bundle: Bundle
    frames: Frames  # after training
    labs: list[Lab]


def trained(plant: Plant, optimizer: str = "lbfgs") -> Trained:
    until = plant.frames.times[TRAINED]
    bundle = train(plant.frames, plant.labs, TrainOptions(optimizer=optimizer), until)
    return Trained(plant, bundle, plant.frames.between(until), unseen(plant.labs, until))


def rmse(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def misses(run: Run, plant: Plant) -> Array:
    return run.numbers[:, 0, 0] - plant.truth.values[TRAINED:][: len(run.times), 0]


def labs_to_detect(case: Trained, added: Array) -> float:
    """Labs reported from a change until its alarm. `added` has one value for each later row."""
    frames = case.frames.rows(0, EVERY * (CHANGE_AFTER + 100))
    start = frames.times[EVERY * CHANGE_AFTER]
    rows = case.frames.times.searchsorted([lab.sampled_at for lab in case.labs])
    labs = [
        lab._replace(value=lab.value + added[row] * (lab.sampled_at >= start))
        for lab, row in zip(case.labs, rows, strict=True)
    ]
    events = replay(case.bundle, frames, labs, WATCHING).events
    alarms = [each["t"] for each in events if each["kind"] == "drift" and each["t"] >= start]
    if not alarms:
        return np.inf
    return sum(lab.sampled_at >= start and lab.known_by(alarms[0]) for lab in labs)


def spoiled(plant: Plant, rng: np.random.Generator) -> tuple[Plant, np.ndarray]:
    """Faults from the first row on, so in training too. Also the rows with a frozen tag."""
    values, frozen = plant.frames.values.copy(), np.zeros(len(plant.frames), bool)
    for first in range(FAULT_EVERY // 2, len(values) - FAULT_EVERY, FAULT_EVERY):
        stuck, spiking = rng.integers(len(TAGS), size=2)
        values[first : first + FROZEN_ROWS, stuck] = values[first, stuck]
        frozen[first : first + FROZEN_ROWS] = True
        values[first + FAULT_EVERY // 2, spiking] += 8 * values[:, spiking].std()
    labs = [
        lab._replace(value=lab.value * rng.choice([0.1, 10])) if rng.random() < MISTYPED else lab
        for lab in plant.labs
    ]
    return Plant(Frames(plant.frames.times, plant.frames.tags, values), plant.truth, labs), frozen


def one_plant(seed: int) -> Iterator[tuple[str, float]]:
    rng, output = np.random.default_rng(seed), list(OUTPUTS)[seed % len(OUTPUTS)]
    case = trained(simulate(TRAINED + EVERY * STABLE_LABS, seed, outputs=(output,)))
    run = replay(case.bundle, case.frames, case.labs)
    yield "False retrains in 2,000 labs", sum(e["kind"] == "retrain_started" for e in run.events)

    live = [lab for lab in case.labs if lab.sampled_at >= run.times[0]]
    extra = 3**0.5 * rmse(run.values(output)[::EVERY] - [lab.value for lab in live])
    usual, deviation = TAGS["ambient_temp"]
    ambient = (case.frames.select(["ambient_temp"]).values[:, 0] - usual) / deviation
    noise = rng.normal(size=len(ambient))
    yield "Labs to detect doubled noise", labs_to_detect(case, extra * noise)
    yield "Labs to detect a new tag that doubles the error", labs_to_detect(case, extra * ambient)

    yield from with_faults(case.plant, run, rng, "Independent tags")
    related = trained(with_related_tags(case.plant, rng))
    run = replay(related.bundle, related.frames.rows(0, FAULTY_ROWS), related.labs)
    yield from with_faults(related.plant, run, rng, "Related tags")


def with_related_tags(plant: Plant, rng: np.random.Generator) -> Plant:
    """Give each tag a second, noisier instrument, as most measurements in a plant have."""
    frames = plant.frames
    twins = frames.values + TWIN_NOISE * frames.values.std(axis=0) * rng.normal(
        size=frames.values.shape
    )
    tags = (*frames.tags, *(f"{tag}_2" for tag in frames.tags))
    return Plant(Frames(frames.times, tags, np.c_[frames.values, twins]), plant.truth, plant.labs)


def with_faults(
    healthy: Plant, run: Run, rng: np.random.Generator, label: str
) -> Iterator[tuple[str, float]]:
    plant, frozen = spoiled(healthy, rng)
    _, bundle, frames, labs = trained(plant)
    faulty = replay(bundle, frames.rows(0, FAULTY_ROWS), labs)
    errors, clean = misses(faulty, plant), misses(run, plant)[: len(faulty.times)]
    reach = round(bundle.windows.reach / bundle.tags.period)
    sound = np.convolve(frozen, np.ones(reach + 1))[TRAINED:][: len(errors)] == 0
    good = faulty.flags[:, 0] == 0
    for name, rows in (("with no tag frozen", sound), ("marked good", good), ("all", good | True)):
        yield f"{label}: RMSE over clean, {name}", rmse(errors[rows]) / rmse(clean[rows])
    yield f"{label}: share marked good", float(good.mean())
    yield f"{label}: retrains", sum(e["kind"] == "retrain_started" for e in faulty.events)


def recovery(seed: int, optimizer: str) -> float:
    """The error from 400 to 500 labs after the process changed, over the output's deviation."""
    change = TRAINED + EVERY * 50
    plant = simulate(change + EVERY * 500, seed, change_at=change, outputs=("butane",))
    _, bundle, frames, labs = trained(plant, optimizer)
    errors = misses(replay(bundle, frames, labs), plant)
    return rmse(errors[-EVERY * 100 :]) / float(plant.truth.values[change:].std())


def main(seeds: int = 9) -> None:
    figures: dict[str, list[float]] = {}
    for seed in range(seeds):
        for name, value in one_plant(seed):
            figures.setdefault(name, []).append(float(value))
    for optimizer in ("lbfgs", "woa"):
        name = f"Error after a change, with {optimizer}"
        figures[name] = [recovery(seed, optimizer) for seed in range(max(seeds // 3, 1))]
    rows = [(name, float(np.median(each)), max(each)) for name, each in figures.items()]
    print_table(("figure", "median", "largest"), rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
