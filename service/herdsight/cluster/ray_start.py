"""`ray start`, bound to the node's configured address.

Ray's own command replaces 127.0.0.1 with the address of the default route, and keeps its ports
private only for 127.0.0.1.
"""

import sys

from ray._private import ray_constants, services
from ray.scripts.scripts import cli

if __name__ == "__main__":
    own_address = sys.argv[1]
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda address=None: own_address
    cli(["start", f"--node-ip-address={own_address}", *sys.argv[2:]])
