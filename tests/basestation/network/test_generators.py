from collections import Counter

import pytest

from tests.models import model_of


def network(**flags):
    return model_of(**flags).network


@pytest.mark.parametrize(
    ("flags", "widths"),
    [
        ({"shape": "balanced", "arity": 3}, [1, 3, 9, 2]),
        ({"shape": "chain"}, [1] * 15),
        ({"shape": "star"}, [1, 14]),
    ],
)
def test_shapes(flags, widths):
    assert list(Counter(network(nodes=15, **flags).depth).values()) == widths


@pytest.mark.parametrize("arity", [1, 2, 4])
def test_a_random_tree_keeps_to_its_arity(arity):
    assert max(map(len, network(nodes=300, arity=arity).children)) == arity


def test_a_new_node_joins_any_node_with_room_alike():
    # Node 2 makes a fork or a chain. After a fork, node 3 has two places; after a chain, three.
    def parents(seed):
        tree = network(nodes=4, seed=seed)
        return tuple(tree.ids[tree.parent[tree.index[node]]] for node in "23")

    counts = Counter(map(parents, range(1200)))
    expected = {("0", "1"): 300, ("0", "2"): 300, ("1", "0"): 200, ("1", "1"): 200, ("1", "2"): 200}
    assert counts == pytest.approx(expected, rel=0.2)


def test_a_spread_fills_its_range_and_leaves_the_tree_and_root_alone():
    plain, spread = network(nodes=500), network(nodes=500, c_spread=4, t_spread=2, c_r=0.5)
    assert (spread.parent, spread.c_n[0]) == (plain.parent, 0.5)
    assert 1 <= min(spread.c_n[1:]) < 1.1 and 15 < max(spread.c_n) <= 16
    assert 0.5 <= min(spread.t_n) < 0.55 and 1.9 < max(spread.t_n) <= 2


def test_a_lossy_radio_slows_with_each_sibling():
    tree = network(nodes=7, shape="balanced", arity=4, lossy=0.5, t_n=2)
    assert tree.t_n[1:] == (5, 5, 5, 5, 3, 3)
