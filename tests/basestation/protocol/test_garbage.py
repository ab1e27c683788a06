import gc

from node_agent.protocol.attempt import Attempt
from tests.basestation.protocol.world import World


def test_old_attempts_are_freed_without_a_garbage_collection():
    def attempts():
        return sum(type(each) is Attempt for each in gc.get_objects())

    world = World(1, faults=False)
    gc.collect()
    gc.disable()
    try:
        before = attempts()
        world.run()
        assert 0 < attempts() - before <= 1 + len(world.others)
    finally:
        gc.enable()
