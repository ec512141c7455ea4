"""The Ray cluster: finding it, starting it and holding actors on it."""

from fleet.cluster.driver import Cluster, connected
from fleet.cluster.membership import find_cluster
from fleet.cluster.nodes import ClusterUnreachable, Node

__all__ = ["Cluster", "ClusterUnreachable", "Node", "connected", "find_cluster"]
