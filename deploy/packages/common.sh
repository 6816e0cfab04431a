systemd_runs() {
  [ -d /run/systemd/system ]
}

# Secret files belong to this user's group.
create_user() {
  if ! grep -q '^brokerscope:' /etc/passwd; then
    # A unit that was installed by hand holds a dynamic user of the same name while it runs.
    if systemd_runs; then systemctl stop brokerscope.service 2>/dev/null || true; fi
    useradd --system --user-group --home-dir /var/lib/brokerscope --no-create-home --shell /usr/sbin/nologin brokerscope
  fi
}

# An invalid configuration must not leave the package half installed.
report_failed_start() {
  echo "brokerscope did not start. The cause is in: journalctl -u brokerscope -p err" >&2
}

print_next_steps() {
  echo "Brokerscope's status page is at http://127.0.0.1:9464/"
  echo "To add a management login, peers, a backend or a notifier, run: sudo brokerscope init"
}
