from basestation.runlog.punctuality import SlotCounter


def test_slots_without_a_result_are_not_on_time_and_partial_ones_count_apart():
    counter = SlotCounter()
    for slot, status, on_time, skipped in [
        (3, "complete", True, 1),
        (4, "partial", True, 0),
        (5, "failed", False, 0),
        (6, "complete", False, 0),
        # A round overran one slot, and then the basestation was down for two.
        (8, "complete", True, 1),
        (11, "complete", True, 0),
    ]:
        counter.add({"slot": slot, "status": status, "on_time": on_time, "skipped": skipped})
    assert str(counter.counts) == "met in 4 of 10 slots (40%): 3 complete, 1 partial"
