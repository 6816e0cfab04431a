if [ "$1" = remove ] && systemd_runs; then
  deb-systemd-invoke stop brokerscope.service || true
fi
