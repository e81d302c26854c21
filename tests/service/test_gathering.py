from softsensor.service.gathering import FLEET, FLOOD, SECONDS, Gathering


def waits(counts, sensors=FLEET, step=0.01):
    gathering, found = Gathering(), []
    for turn, count in enumerate(counts):
        gathering.note(count, sensors, step * turn)
        found.append(round(max(gathering.until - step * turn, 0), 9))
    return found


def test_a_trickle_to_a_large_fleet_gathers():
    assert waits([1, 10, 9, 11]) == [SECONDS] * 4


def test_a_small_fleet_and_a_flood_never_wait():
    assert not any(waits([1, 10, 9], FLEET - 1) + waits([FLOOD, 2 * FLOOD]))


def test_a_sender_that_waits_for_each_answer_meets_one_wait_a_second():
    assert sum(map(bool, waits([1] * 3000, step=0.001))) == 3
