import random

from node_agent.model.spans import clipped, common, length, merged, without


def slots(spans):
    return {slot for first, last in spans for slot in range(first, last + 1)}


def test_spans_behave_as_sets_of_slots():
    rng = random.Random(1)

    def some():
        firsts = rng.sample(range(40), rng.randrange(8))
        return [(first, first + rng.choice([-1, 0, 0, 1, 3, 12])) for first in firsts]

    for _ in range(2000):
        these, those = some(), some()
        for spans, expected in (
            (merged(these), slots(these)),
            (clipped(merged(these), 10, 20), slots(these) & slots([(10, 20)])),
            (common(these, those), slots(these) & slots(those)),
            (without(these, those), slots(these) - slots(those)),
        ):
            assert slots(spans) == expected and length(spans) == len(expected)
            assert spans == merged(spans)
