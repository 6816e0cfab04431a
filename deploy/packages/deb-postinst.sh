if [ "$1" = configure ]; then
  create_user
  # Enables the service at the first installation, and keeps it disabled if the operator has disabled it since.
  if deb-systemd-helper --quiet was-enabled brokerscope.service; then
    deb-systemd-helper enable brokerscope.service >/dev/null
  else
    deb-systemd-helper update-state brokerscope.service >/dev/null
  fi
  if systemd_runs; then
    systemctl daemon-reload
    deb-systemd-invoke restart brokerscope.service || report_failed_start
  fi
  [ -n "$2" ] || print_next_steps
fi
