from fleet.cluster import Node
from fleet.cluster.nodes import newest


def test_the_newest_live_node_of_a_name_wins():
    def node(id, name, started, alive=True):
        return Node(id, name, False, "127.0.0.1", alive, started)

    nodes = [node("new", "a", 2), node("old", "a", 1), node("dead", "a", 3, alive=False)]
    nodes += [node("x", None, 1), node("y", None, 2)]

    for order in (nodes, nodes[::-1]):
        assert {each.id for each in newest(order)} == {"new", "x", "y"}
