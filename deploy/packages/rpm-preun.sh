# The argument is 0 at a removal, and more at an upgrade.
if [ "$1" = 0 ]; then
  if systemd_runs; then systemctl stop brokerscope.service || true; fi
  systemctl disable --quiet brokerscope.service || true
fi
