#!/bin/sh
# A driver must sit on a Ray node. This joins the cluster as one that takes no work, then runs a command.
set -e
ray start --address="$RAY_ADDRESS" --num-cpus=0 --num-gpus=0 --disable-usage-stats
# A node ends when it loses the head. The command then ends too, so that both are started again.
(
  while grep -qsx raylet /proc/[0-9]*/comm; do sleep 5; done
  kill $$
) &
exec "$@"
