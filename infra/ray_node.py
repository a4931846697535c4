"""A further Ray node on loopback, started as Ray's own `cluster_utils` does.

`ray start` adds a node only with Ray's loopback mode off, and then listens on every interface.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

port, cpus, store_bytes = map(int, sys.argv[2:])
settings = RayParams(
    gcs_address=sys.argv[1],
    node_ip_address="127.0.0.1",
    node_manager_port=port,
    num_cpus=cpus,
    object_store_memory=store_bytes,
    resources={"TPU": 0},
    dashboard_agent_listen_port=0,
)
node = Node(settings, head=False)
signal.pause()
