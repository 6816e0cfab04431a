#!/bin/sh
# Process 1 of the container. The kernel drops a signal that process 1 has no handler for, so a `docker stop` would be
# lost while Node.js starts. This script has its handlers at once, and passes the signals on.
#
# With BROKERSCOPE_RESTART=always it also restarts the gateway in place. Kubernetes takes a pod out of its Service while
# any container is down, so a sidecar must keep running through a crash or an invalid configuration.
trap 'exit 0' TERM INT
trap '' HUP
# The shell would give a background command /dev/null as its input, and `brokerscope init` asks questions.
exec 3<&0

while :; do
  brokerscope "$@" <&3 3<&- &
  gateway=$!
  trap 'interrupted=1; BROKERSCOPE_RESTART=; kill -TERM $gateway' TERM INT
  trap 'interrupted=1; kill -HUP $gateway' HUP
  # A signal ends `wait` before the gateway has exited.
  while interrupted=; wait $gateway; status=$?; [ "$interrupted" ]; do :; done
  [ "$BROKERSCOPE_RESTART" = always ] || exit $status

  trap 'exit 0' TERM INT
  trap '' HUP
  sleep 5 &
  wait $!
done
