if [ "$1" = purge ]; then
  deb-systemd-helper purge brokerscope.service >/dev/null
  # With DynamicUser=, /var/lib/brokerscope is a link to /var/lib/private/brokerscope.
  rm -rf /var/lib/brokerscope /var/lib/private/brokerscope /etc/brokerscope /etc/systemd/system/brokerscope.service.d
fi
# dpkg deletes /opt if this package was the only one in it.
[ -d /opt ] || install -d /opt
if systemd_runs; then systemctl daemon-reload; fi
