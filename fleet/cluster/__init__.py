"""The Ray cluster: finding it, starting it and holding actors on it."""

from fleet.cluster.driver import ActorError, Cluster, RemoteActor, connected
from fleet.cluster.membership import find_cluster
from fleet.cluster.nodes import ClusterUnreachable, Node

__all__ = [
    "ActorError",
    "Cluster",
    "ClusterUnreachable",
    "Node",
    "RemoteActor",
    "connected",
    "find_cluster",
]
