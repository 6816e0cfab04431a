create_user
if systemd_runs; then systemctl daemon-reload; fi
# The argument is 1 at the first installation, and more at an upgrade.
if [ "$1" = 1 ]; then
  systemctl enable --quiet brokerscope.service || true
  if systemd_runs; then systemctl restart brokerscope.service || report_failed_start; fi
  print_next_steps
elif systemd_runs; then
  systemctl try-restart brokerscope.service || report_failed_start
fi
