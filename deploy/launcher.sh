#!/bin/sh
# Starts Brokerscope on the Node.js that is installed beside it. The packages and the image install this file as
# bin/brokerscope. It holds the settings that must be in place before Node.js starts.
script=$(readlink -f "$0")
home=${script%/bin/*}

node_flags=
if [ "$BROKERSCOPE_V8_TUNING" != off ]; then
  # The build fills in these flags from src/runtime/v8-tuning.ts, which explains them.
  node_flags="@LAUNCH_FLAGS@"
  # One malloc arena for all threads saves 12 MiB for 200 brokers.
  export MALLOC_ARENA_MAX="${MALLOC_ARENA_MAX:-1}"
  # On arm64, glibc 2.43 backs malloc with huge pages, which costs about 30 MiB beside a large broker.
  export GLIBC_TUNABLES="${GLIBC_TUNABLES:-glibc.malloc.hugetlb=0}"
fi

exec "$home/node/bin/node" $node_flags "$home/dist/src/main.js" "$@"
