#!/bin/sh
# A driver must sit on a Ray node. This joins the cluster as one that takes no work, then runs a command.
set -e
ray start --address="$RAY_ADDRESS" --num-cpus=0 --num-gpus=0 --disable-usage-stats
exec "$@"
