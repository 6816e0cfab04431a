# Brokerscope's checks as alerting rules, for Prometheus or vmalert. Made by `brokerscope rules`: to change a
# threshold, set it under `checks` in the gateway's configuration and run that again with --config.
groups:
  - name: brokerscope-node
    rules:
      - alert: BrokerDown
        expr: max without (broker_role) (broker_up) < 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The broker cannot be read
          description: Check that the broker is running, and read the end of its log.
      - alert: NodeInMaintenance
        expr: (max without (broker_role, state) (broker_peer_unavailable{state="maintenance"}) or max without (broker_role,
          event, vhost, queue, queue_type, bridge, peer, subject, client_username)
          (broker_event_state{event="maintenance_started"})) > 0
        for: 0s
        labels:
          severity: notice
        annotations:
          summary: Node{{ with $labels.peer }} {{ . }}{{ end }} is in maintenance
          description: It serves no clients until it is restarted, or until `rabbitmq-upgrade revive` is run on it.
      - alert: NodeSilent
        expr: max without (broker_role) (count_over_time(broker_up[6h])) unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m])
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Node {{ $labels.broker_node }} has stopped reporting
          description: Its host or its gateway has died, or cannot reach the backend. Nobody watches this broker meanwhile.
      - alert: ResourceAlarm
        expr: (max without (broker_role) (broker_alarm) > 0 or max without (broker_role) (max_over_time(broker_alarm[1m])) > 0
          or sum without (broker_role) (changes(broker_alarm[10m])) > 4) > 0 unless on (job, instance, service_name,
          service_instance_id) broker_info{broker_system="lavinmq"}
        for: 0s
        labels:
          severity: critical
        annotations:
          summary: This node's {{ $labels.kind }} alarm is on
          description: Every publisher in the cluster is blocked until it clears. Let consumers drain the deepest queues, then
            free disk or add memory. `rabbitmq-diagnostics status` shows use against each limit.
      - alert: PublishersBlocked
        expr: (max without (broker_role) (broker_publishing_blocked) > 0 or max without (broker_role)
          (max_over_time(broker_publishing_blocked[1m])) > 0 or sum without (broker_role)
          (changes(broker_publishing_blocked[10m])) > 4) > 0
        for: 0s
        labels:
          severity: critical
        annotations:
          summary: Publishers are blocked
          description: "Consumers still work, so let them drain the deepest queues. LavinMQ: The node's disk is nearly full: free
            some space. RabbitMQ: A node is short of disk or memory, and it may be another node. `rabbitmq-diagnostics
            alarms` names it."
      - alert: AlivenessFailed
        expr: max without (broker_role) (broker_aliveness) < 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A test message does not come back in vhost {{ $labels.vhost }}
          description: The broker answers but does not carry messages. Look for low disk space or a closed queue in its log.
      - alert: ClientPortClosed
        expr: max without (broker_role) (broker_port_open) < 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The client port accepts no connection
          description: The node is starting, or has run out of file descriptors. Its log says which.
      - alert: BrokerRestarting
        expr: (max without (broker_role) (max_over_time(broker_restarts_total[30m])) - min without (broker_role)
          (min_over_time(broker_restarts_total[30m]))) > 2
        for: 0s
        labels:
          severity: warning
        annotations:
          summary: The broker has restarted {{ $value | humanize }} times in 30 minutes
          description: Read the end of each run in its log, and the kernel's log for a process killed for lack of memory.
      - alert: CertificateExpiring
        expr: clamp_min(max without (broker_role) (broker_certificate_remaining_seconds), 0) < 1209600
        for: 0s
        labels:
          severity: warning
        annotations:
          summary: The certificate{{ with $labels.listener }} of listener {{ . }}{{ end }} has {{ $value | humanizeDuration }}
            left
          description: Clients refuse a certificate that has expired. Renew it, and have the broker load the new one.
      - alert: UnconfirmedLogEvent
        expr: sum without (broker_role) (rate(broker_events_total{event=~".*_unconfirmed"}[5m])) > 0
        for: 0s
        labels:
          severity: warning
        annotations:
          summary: The log reports {{ $labels.event }}, but a client could have forged that line
          description: Check `lavinmqctl list_queues` and the free disk space. If both are fine, look at the logins that were
            refused.
      - alert: FlowControlLasting
        expr: avg_over_time(clamp_max(clamp_min(max without (broker_role, state) (broker_connections_throttled{state="flow"}),
          0), 1)[10m:1m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Publishers are throttled by credit flow {{ $value | humanizePercentage }} of the time
          description: Queues cannot absorb what is published. Spread the load over more queues, or give the node faster disks.
  - name: brokerscope-cluster
    rules:
      - alert: EtcdQuorumLost
        expr: max without (broker_role) (broker_etcd_quorum) < 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: etcd has lost its quorum
          description: "No node can lead, so clients are dropped. Bring back enough of etcd's members: `etcdctl endpoint status
            --cluster` shows which are missing."
      - alert: EtcdAlarm
        expr: max without (broker_role) (broker_etcd_alarm) > 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: etcd refuses writes
          description: The leader hangs at the next change of its followers, and no node can take over. `etcdctl alarm list` shows
            the alarm. For NOSPACE, compact and defragment etcd or raise its quota, and then run `etcdctl alarm disarm`.
      - alert: NoLeader
        expr: max without (broker_role) (broker_cluster_leader) < 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The cluster has no leader
          description: "Clients are dropped. Only a node that is in sync can take over, and only while etcd has a quorum: start
            the node that led last."
      - alert: MajorityLost
        expr: max without (broker_role) (broker_cluster_majority) < 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The node is cut off from the cluster's majority
          description: Quorum queues and streams stop here, and nothing can be declared. Bring the other nodes back, or repair the
            network between them.
      - alert: ReplicaSetIncomplete
        expr: (max without (broker_role) (broker_replicas_expected) - max without (broker_role) (broker_replicas_in_sync)) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The in-sync replica set is short by {{ $value | humanize }}
          description: A node that is out of sync cannot take over. A few minutes are normal after a restart; otherwise check that
            follower's disk and network. `lavinmqctl cluster_status` lists the followers.
      - alert: PeerUnreachable
        expr: max without (broker_role) (broker_peers_unreachable) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: This node cannot reach {{ $value | humanize }} of its peers
          description: Quorum queues stop when they lose their majority. `rabbitmq-diagnostics cluster_status` tells more.
      - alert: LinkDown
        expr: max without (broker_role) (broker_link_up) < 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.kind }} link {{ $labels.link }}{{ with $labels.vhost }} in vhost {{ . }}{{ end }} is down
          description: Its messages wait at the source. Check the broker at the other end, the network, and the link's login.
  - name: brokerscope-capacity
    rules:
      - alert: DiskLow
        expr: clamp_min((((max without (broker_role) (broker_disk_available_bytes) or max without (broker_role)
          (broker_data_disk_available_bytes)) - max without (broker_role) (broker_disk_floor_bytes)) or (max without
          (broker_role) (broker_disk_available_bytes) or max without (broker_role) (broker_data_disk_available_bytes))),
          0) < (clamp_max((max without (broker_role) (broker_data_disk_size_bytes) * 0.15), 16106127360) or
          clamp_min(((max without (broker_role) (broker_disk_available_bytes) or max without (broker_role)
          (broker_data_disk_available_bytes)) * 0), 1073741824))
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Free disk above the floor that stops publishers is down to {{ $value | humanize1024 }}B
          description: Free space or grow the disk. Look for deep queues, streams without retention, old unacknowledged messages
            and large messages fanned out to many queues.
      - alert: DiskWillFill
        expr: (clamp_min((((max without (broker_role) (broker_disk_available_bytes) or max without (broker_role)
          (broker_data_disk_available_bytes)) - max without (broker_role) (broker_disk_floor_bytes)) or (max without
          (broker_role) (broker_disk_available_bytes) or max without (broker_role) (broker_data_disk_available_bytes))),
          0) / -((deriv((max without (broker_role) (broker_disk_available_bytes) or max without (broker_role)
          (broker_data_disk_available_bytes))[15m:1m]) - clamp_max((deriv((max without (broker_role)
          (broker_disk_available_bytes) or max without (broker_role) (broker_data_disk_available_bytes))[15m:1m]) -
          deriv((max without (broker_role) (broker_disk_available_bytes) or max without (broker_role)
          (broker_data_disk_available_bytes))[1h:1m])), 0)) < 0)) < 21600
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: The disk will be full in {{ $value | humanizeDuration }}
          description: "Find what is writing to this disk: another program, or a queue, stream or fan-out that grows. Give such a
            queue more consumers, or bound it by length or age."
      - alert: DataDiskSlow
        expr: max without (broker_role, operation, system_device) (broker_data_disk_latency_seconds) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: An operation on the data disk takes {{ $value | humanizeDuration }}
          description: Publisher confirms wait for this disk. Use a faster one, confirm in batches, and keep queues short.
      - alert: MemoryNearWatermark
        expr: max without (broker_role, limit, vhost, queue, user) (broker_limit_utilization_ratio{limit="memory_watermark"}) >
          0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Memory is at {{ $value | humanizePercentage }} of the watermark
          description: "At 100% publishers are blocked. `rabbitmq-diagnostics memory_breakdown` shows what holds it: usually long
            queues or many connections."
      - alert: MemoryNearLimit
        expr: (max without (broker_role, limit, vhost, queue, user) (broker_limit_utilization_ratio{limit="memory"}) and max
          without (broker_role, limit, vhost, queue, user) (broker_limit_utilization_ratio{limit="memory_heap"}) > 0.4)
          > 0.85
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Memory is at {{ $value | humanizePercentage }} of its limit
          description: At the limit the kernel kills the broker. Raise the limit, or keep fewer connections and unacked messages.
      - alert: HeapGrowing
        expr: (deriv(max without (broker_role) (broker_memory_heap_bytes)[1h:1m]) * 3600) > 16777216
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: The heap grows by {{ $value | humanize1024 }}B an hour
          description: Look for connections, channels or consumers that are never closed. If those are flat, report a leak.
      - alert: FileDescriptorsHigh
        expr: max without (broker_role, limit, vhost, queue, user) (broker_limit_utilization_ratio{limit="file_descriptors"}) >
          0.8
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the file descriptors are in use"
          description: Each connection holds one, so look for a client that leaks connections, or raise `LimitNOFILE`.
      - alert: MemoryMapsHigh
        expr: max without (broker_role, limit, vhost, queue, user) (broker_limit_utilization_ratio{limit="memory_maps"}) > 0.7
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the kernel's memory maps are in use"
          description: Each segment of each queue is mapped. Raise `vm.max_map_count`, or keep fewer and shorter queues.
      - alert: LimitReached
        expr: max without (broker_role)
          (broker_limit_utilization_ratio{limit!~"file_descriptors|memory_maps|memory_watermark|memory|memory_heap|(local_|remote_)?bridges|.*message_rate"})
          > 0.98
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Limit {{ $labels.limit }}{{ with $labels.queue }} of queue {{ . }}{{ end }}{{ with $labels.queue_type }} ({{ .
            }}){{ end }}{{ with $labels.disk }} of {{ . }}{{ end }}{{ with $labels.user }} of user {{ . }}{{ end }}{{
            with $labels.vhost }} in vhost {{ . }}{{ end }} is at {{ $value | humanizePercentage }}
          description: At 100% the broker refuses more. Free what is in use, or raise the limit now.
      - alert: LimitHigh
        expr: max without (broker_role)
          (broker_limit_utilization_ratio{limit!~"file_descriptors|memory_maps|memory_watermark|memory|memory_heap|(local_|remote_)?bridges"})
          >= (max without (broker_role, level) (broker_limit_threshold_ratio{level="set"}) or max without (broker_role)
          (broker_limit_utilization_ratio{limit!~"file_descriptors|memory_maps|memory_watermark|memory|memory_heap|(local_|remote_)?bridges"})
          * 0 + 0.8) or (max without (broker_role)
          (broker_limit_utilization_ratio{limit!~"file_descriptors|memory_maps|memory_watermark|memory|memory_heap|(local_|remote_)?bridges"})
          > (max without (broker_role, level) (broker_limit_threshold_ratio{level="clear"}) or max without (broker_role)
          (broker_limit_utilization_ratio{limit!~"file_descriptors|memory_maps|memory_watermark|memory|memory_heap|(local_|remote_)?bridges"})
          * 0 + 0.6) and on (job, instance, service_name, service_instance_id, limit, vhost, queue, queue_type, disk,
          user) ALERTS{alertname="LimitHigh", alertstate="firing"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Limit {{ $labels.limit }}{{ with $labels.queue }} of queue {{ . }}{{ end }}{{ with $labels.queue_type }} ({{ .
            }}){{ end }}{{ with $labels.disk }} of {{ . }}{{ end }}{{ with $labels.user }} of user {{ . }}{{ end }}{{
            with $labels.vhost }} in vhost {{ . }}{{ end }} is at {{ $value | humanizePercentage }}
          description: "Free what is in use, or raise the limit before it is reached. Solace: The thresholds are the broker's own."
  - name: brokerscope-solace
    rules:
      - alert: SpoolDown
        expr: (label_replace(min without (broker_role) (solace_spool_up), "part", "spool", "", "") or label_replace(min without
          (broker_role) (solace_spool_datapath_up), "part", "datapath", "", "")) < 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Guaranteed messaging is down ({{ $labels.part }})
          description: Guaranteed messages are refused. `show message-spool detail` and the event log give the cause.
      - alert: RedundancyDown
        expr: (label_replace(min without (broker_role) (solace_redundancy_up), "part", "redundancy", "", "") or
          label_replace(min without (broker_role, signal) (solace_mate_link_up), "part", "mate_link", "", "") or
          label_replace(min without (broker_role) (solace_config_sync_up), "part", "config_sync", "", "") or
          label_replace(min without (broker_role) (solace_spool_synchronized) and max without (broker_role)
          (solace_redundancy_enabled) == 1, "part", "spool_sync", "", "")) < 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Failover is at risk: {{ $labels.part }} is down"
          description: The mate may be unable to take over. Run `show redundancy detail` and `show config-sync` on both nodes.
      - alert: HardwareFault
        expr: (label_replace(min without (broker_role, slot, blade) (solace_blade_up), "part", "blade", "", "") or
          label_replace(min without (broker_role, slot, blade) (solace_blade_flash_ready), "part", "blade_flash", "",
          "") or label_replace(min without (broker_role, slot, blade) (solace_blade_power_up), "part", "blade_power",
          "", "") or label_replace(min without (broker_role, slot, port) (solace_disk_path_up) and max without
          (broker_role) (solace_spool_disk_array) == 1, "part", "disk_path", "", "") or label_replace(min without
          (broker_role, slot, lun) (solace_disk_array_ready), "part", "disk_array", "", "") or label_replace(min without
          (broker_role, slot, blade, port) (solace_blade_mate_link_up) and max without (broker_role)
          (solace_redundancy_enabled) == 1, "part", "blade_mate_link", "", "") or label_replace(min without
          (broker_role, disk) (solace_disk_up), "part", "internal_disk", "", "") or label_replace(min without
          (broker_role) (solace_raid_redundant), "part", "raid", "", "") or label_replace(min without (broker_role)
          (solace_power_redundant), "part", "power_supply", "", "") or label_replace(min without (broker_role, slot)
          (solace_power_module_up), "part", "power_module", "", "") or label_replace(min without (broker_role, slot,
          subject) (solace_sensor_ok), "part", "sensor", "", "")) < 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Hardware is down: {{ $labels.part }}"
          description: "`show hardware details`, `show disk detail` and `show environment` name the part."
      - alert: ApplianceAlarm
        expr: max without (broker_role) (solace_alarms) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The appliance has raised alarms ({{ $value | humanize }})
          description: "`show alarm` lists them. Most call for Solace's support."
      - alert: InterfaceDown
        expr: (max without (broker_role) (solace_interface_complete) or max without (broker_role) (solace_interface_up)) < 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Interface {{ $labels.port }} is down or lacks a member
          description: Check its cables and the switch. `show interface` gives the last failure. Shut down one that is not in use.
      - alert: VpnDown
        expr: max without (broker_role) (solace_vpn_up) < 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Message VPN {{ $labels.vhost }} is down
          description: Its clients cannot connect. `show message-vpn NAME` gives the reason.
      - alert: LinkDegraded
        expr: max without (broker_role) (solace_link_complete) < 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.kind }} link {{ $labels.link }}{{ with $labels.vhost }} in VPN {{ . }}{{ end }} is up, but lacks
            its {{ $labels.part }}
          description: Without its `queue`, guaranteed messages do not cross a bridge. Without `sync`, replication is asynchronous
            or publishers are refused. The link's `show` command with `detail` gives the last failure.
      - alert: ConfigOutOfSync
        expr: max without (broker_role) (solace_config_sync_table_in_sync) < 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The configuration{{ with $labels.vhost }} of VPN {{ . }}{{ end }} is not the same as the mate's
          description: A failover would change it. Run `show config-sync database`, then assert the node that is right as leader.
      - alert: QueueDropsSilently
        expr: sum without (broker_role) (rate(solace_queue_lost_total[5m])) > 0
        for: 0s
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in VPN {{ $labels.vhost }} drops {{
            $value | humanize }} messages a second without telling the sender
          description: Drain it or raise its quota. With `reject-msg-to-sender-on-discard`, its publishers would be told.
      - alert: EventRaised
        expr: max without (broker_role, queue, queue_type, bridge, peer) (broker_event_state{event=~"(SYSTEM|VPN)_.*",
          event!~"SYSTEM_AD_MSG_SPOOL_HIGH|SYSTEM_AD_DISK_USAGE_HIGH|SYSTEM_AD_MSG_COUNT_UTILIZATION_HIGH|SYSTEM_AD_SPOOL_FILES_HIGH|SYSTEM_AD_DELIVERED_UNACKED_MSGS_HIGH|SYSTEM_AD_MSG_CACHE_USAGE_HIGH|SYSTEM_AD_INGRESS_FLOWS_HIGH|SYSTEM_AD_EGRESS_FLOWS_HIGH|SYSTEM_AD_ENDPOINTS_HIGH|SYSTEM_CLIENT_ING_MSG_RATE_HIGH|SYSTEM_CLIENT_EG_MSG_RATE_HIGH|VPN_AD_MSG_SPOOL_HIGH|VPN_AD_MSG_SPOOL_REJECT_LOW_PRIORITY_MSG_LIMIT_HIGH|VPN_AD_INGRESS_FLOWS_HIGH|VPN_AD_EGRESS_FLOWS_HIGH|VPN_AD_ENDPOINTS_HIGH|VPN_VPN_ING_MSG_RATE_HIGH|VPN_VPN_EG_MSG_RATE_HIGH|VPN_BRIDGING_LINK_DOWN|SYSTEM_SERVICE_LISTEN_PORT_DISABLE"})
          > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The broker logged {{ $labels.event }}{{ with $labels.subject }} for {{ . }}{{ end }}{{ with
            $labels.client_username }} for user {{ . }}{{ end }}{{ with $labels.vhost }} in VPN {{ . }}{{ end }}, and
            not its end
          description: The broker's event log has the whole line.
      - alert: EventLogged
        expr: sum without (broker_role)
          (rate(broker_events_total{event=~"(SYSTEM|VPN)_.*_(EXCEED|EXCEEDED|UTILIZATION_MAX)|SYSTEM_LOGGING_LOST_EVENTS|VPN_REPLICATION_SERVICE_DEGRADED"}[5m]))
          > 0
        for: 0s
        labels:
          severity: warning
        annotations:
          summary: The broker logged {{ $labels.event }}
          description: The broker's event log names the VPN, queue or client.
  - name: brokerscope-queues
    rules:
      - alert: QueueClosed
        expr: max without (broker_role) (broker_queue_unhealthy{state="closed", queue!=""}) > 0
        for: 0s
        labels:
          severity: critical
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} is
            closed
          description: "The queue takes no messages. LavinMQ: LavinMQ confirms and drops what is published to it. Read the cause
            at `Queue closed due to error` or `closing message store` in the log, move away any damaged file that it
            names, then run `lavinmqctl restart_queue`. Solace: What is published to it is refused until its ingress is
            enabled."
      - alert: QueueClosedInLog
        expr: max without (broker_role, event, queue_type, bridge, peer, subject, client_username)
          (broker_event_state{event="queue_closed"}) > 0 unless on (job, instance, service_name, service_instance_id)
          broker_queues_unhealthy
        for: 0s
        labels:
          severity: critical
        annotations:
          summary: "The log says that a queue was closed{{ with $labels.queue }}: {{ . }}{{ end }}{{ with $labels.vhost }} in
            vhost {{ . }}{{ end }}"
          description: LavinMQ confirms and drops what is published to it. Read the cause at `Queue closed due to error` or
            `closing message store` in the log, move away any damaged file that it names, then run `lavinmqctl
            restart_queue`.
      - alert: QueueUnavailable
        expr: max without (broker_role) (broker_queue_unhealthy{state=~"down|minority", queue!=""}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} is
            unavailable ({{ $labels.state }})
          description: Bring back the nodes that hold it. `rabbitmq-queues quorum_status` shows a quorum queue's members.
      - alert: QueuePaused
        expr: max without (broker_role) (broker_queue_unhealthy{state="paused", queue!=""}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} is
            paused
          description: "It takes messages and delivers none. Resume it once the reason has passed. LavinMQ: Run `lavinmqctl
            resume_queue`. Solace: Enable its egress."
      - alert: QueueWithoutConsumers
        expr: max without (broker_role)
          (broker_queue_messages_ready{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*|mqtt-subscription-.*|amq\\.mqtt-.*|mqtt\\..*|#mqtt/.*|#DEAD_MSG_QUEUE"})
          > 0 and max without (broker_role) (broker_queue_consumers) == 0 unless on (job, instance, service_name,
          service_instance_id, queue, vhost) (broker_queue_info{queue_type="stream"} or broker_queue_holding)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} has {{
            $value | humanize }} ready and no consumer
          description: Its worker has stopped, cannot connect or was never started. If the queue is meant to wait, `exclude` it.
      - alert: QueueStuck
        expr: max without (broker_role)
          (broker_queue_stuck_time_seconds{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 900 and max
          without (broker_role) (broker_queue_consumers) > 0 unless on (job, instance, service_name,
          service_instance_id, queue, vhost) (broker_queue_info{queue_type="stream"} or
          broker_queue_holding{kind=~"internal|standby|delay"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} has
            consumers, yet nothing has been consumed from it for {{ $value | humanizeDuration }}
          description: Its consumers hold their prefetch and acknowledge nothing, or requeue the same messages. Restart them, and
            set a consumer timeout and a delivery limit.
      - alert: QueueWillFill
        expr: max without (broker_role)
          (broker_queue_fill_time_seconds{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) < 1800
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} will be
            full in {{ $value | humanizeDuration }}
          description: It then refuses new messages or drops its oldest. Add consumers, or raise the limit.
      - alert: QueueSilent
        expr: max without (broker_role)
          (broker_queue_silent_time_seconds{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} has
            received nothing for {{ $value | humanizeDuration }}
          description: Its publisher has stopped, or a binding or subscription has been removed. If such pauses are ordinary,
            `exclude` the queue.
      - alert: QueueFallingBehind
        expr: max without (broker_role)
          (broker_queue_growth{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*|mqtt-subscription-.*|amq\\.mqtt-.*|mqtt\\..*"})
          > 100 unless on (job, instance, service_name, service_instance_id, queue, vhost)
          (broker_queue_info{queue_type="stream"} or broker_queue_holding{kind=~"internal|standby|delay"})
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} grew by
            {{ $value | humanize }} in 15 minutes
          description: Consumers are not keeping up. Add some or raise their prefetch, and bound the queue by length or age.
      - alert: QueueGrowing
        expr: (((max without (broker_role) (broker_messages_ready) - (max without (broker_role) (broker_messages_ready) * 0 + on
          (job, instance, service_name, service_instance_id) group_left () sum by (job, instance, service_name,
          service_instance_id) (max without (broker_role) (broker_queue_messages_ready) and on (job, instance,
          service_name, service_instance_id, queue, vhost) (broker_queue_info{queue_type="stream"} or
          broker_queue_holding{kind=~"internal|standby|delay"})))) or max without (broker_role) (broker_messages_ready))
          - ((max without (broker_role) (broker_messages_ready offset 15m) - (max without (broker_role)
          (broker_messages_ready offset 15m) * 0 + on (job, instance, service_name, service_instance_id) group_left ()
          sum by (job, instance, service_name, service_instance_id) (max without (broker_role)
          (broker_queue_messages_ready offset 15m) and on (job, instance, service_name, service_instance_id, queue,
          vhost) (broker_queue_info{queue_type="stream"} offset 15m or
          broker_queue_holding{kind=~"internal|standby|delay"} offset 15m)))) or max without (broker_role)
          (broker_messages_ready offset 15m))) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Ready messages grew by {{ $value | humanize }} in 15 minutes
          description: Consumers are not keeping up. Add some or raise their prefetch, and bound the queue by length or age.
      - alert: UnackedGrowing
        expr: (max without (broker_role) (broker_messages_unacked) - max without (broker_role) (broker_messages_unacked offset
          15m)) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Unacknowledged messages grew by {{ $value | humanize }} in 15 minutes
          description: Consumers take messages and do not acknowledge them. Bound their prefetch, and set a consumer timeout.
  - name: brokerscope-traffic
    rules:
      - alert: UnroutableMessages
        expr: sum without (broker_role) (rate(broker_exchange_messages_unroutable_total{outcome!="unsubscribed"}[5m])) > 0 or
          (sum without (broker_role) (rate(broker_messages_unroutable_total{outcome!="unsubscribed"}[5m])) > 0 unless on
          (job, instance, service_name, service_instance_id) rate(broker_exchange_messages_unroutable_total[10m]) > 0)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} messages a second{{ with $labels.exchange }} to exchange {{ . }}{{ end }}{{ with
            $labels.vhost }} in vhost {{ . }}{{ end }} match no queue or subscription{{ with $labels.outcome }} and are
            {{ . }}{{ end }}"
          description: "A binding or subscription is missing, or a publisher uses the wrong routing key or topic. LavinMQ: If the
            exchange may be without subscribers, `exclude` it. RabbitMQ: If the exchange may be without subscribers,
            `exclude` it. Solace: `brokerscope doctor` lists the topics."
      - alert: QueueRefusing
        expr: max without (broker_role) (broker_queue_refusing{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) >
          0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} refuses
            publishes
          description: "It is at its limit. A publisher that does not wait for confirmations loses these messages. Add consumers,
            or raise the limit. Solace: `solace_queue_discards_total` gives the reason, which may also be a message that
            is too big."
      - alert: MessagesDiscarded
        expr: max without (broker_role)
          (broker_queue_discard_rate_per_second{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 0 or
          (sum without (broker_role)
          (rate(broker_messages_discarded_total{reason!~"elided|deleted|expired|rejected|delivery_limit"}[5m]) or
          rate(broker_messages_discarded_total{reason!~"elided|deleted|expired|rejected|delivery_limit"}[10m])) > 0
          unless on (job, instance, service_name, service_instance_id, reason)
          (rate(broker_queue_messages_discarded_total[10m]) > 0 or last_over_time(broker_losses_attributed[10m]) == 1))
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} messages a second are discarded{{ with $labels.queue }} in queue {{ . }}{{ end }}{{
            with $labels.queue_type }} ({{ . }}){{ end }}{{ with $labels.vhost }} in vhost {{ . }}{{ end }}{{ with
            $labels.direction }} on {{ . }}{{ end }} ({{ $labels.reason }})"
          description: "At a length limit, add consumers, raise the limit, or give the queue a dead-letter target that exists. If
            the queue is meant to keep only the latest messages, `exclude` it. Solace: `transmit_congestion` is a slow
            subscriber, and for `spool` the event log names the queue or quota."
      - alert: MessagesExpiring
        expr: max without (broker_role)
          (broker_queue_expired_share_ratio{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 0.1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} loses {{
            $value | humanizePercentage }} of its messages to their TTL
          description: Its consumers are too slow or have stopped. Add some, or lengthen the TTL.
      - alert: DeadLettering
        expr: max without (broker_role)
          (broker_queue_dead_lettered_share_ratio{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 0.25
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }}
            dead-letters {{ $value | humanizePercentage }} of its messages
          description: Read a few of them in the dead-letter queue, and the consumers' logs, to see why they fail.
      - alert: RedeliveryHigh
        expr: max without (broker_role)
          (broker_queue_redelivered_share_ratio{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 0.1 or
          ((sum without (broker_role) (rate(broker_messages_redelivered_total[5m]) or
          rate(broker_messages_redelivered_total[10m])) / (sum without (broker_role)
          (rate(broker_messages_delivered_total[5m])) > 0)) > 0.1 unless on (job, instance, service_name,
          service_instance_id) (rate(broker_queue_messages_redelivered_total[10m]) > 0 or
          broker_queue_redelivered_share_ratio{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of deliveries are redeliveries{{ with $labels.queue }} in queue {{ . }}{{
            end }}{{ with $labels.queue_type }} ({{ . }}){{ end }}{{ with $labels.vhost }} in vhost {{ . }}{{ end }}"
          description: A consumer rejects in a loop. Set a delivery limit with a dead-letter target, or back off before rejecting.
      - alert: RetriesExhausted
        expr: max without (broker_role)
          (broker_queue_exhausted_rate_per_second{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 0 or
          (((sum without (broker_role, reason) (rate(broker_messages_dead_lettered_total{reason="delivery_limit"}[5m])
          or rate(broker_messages_dead_lettered_total{reason="delivery_limit"}[10m])) + sum without (broker_role,
          reason, direction) (rate(broker_messages_discarded_total{reason="delivery_limit"}[5m]) or
          rate(broker_messages_discarded_total{reason="delivery_limit"}[10m]))) or sum without (broker_role, reason)
          (rate(broker_messages_dead_lettered_total{reason="delivery_limit"}[5m]) or
          rate(broker_messages_dead_lettered_total{reason="delivery_limit"}[10m])) or sum without (broker_role, reason,
          direction) (rate(broker_messages_discarded_total{reason="delivery_limit"}[5m]) or
          rate(broker_messages_discarded_total{reason="delivery_limit"}[10m]))) > 0 unless on (job, instance,
          service_name, service_instance_id) (rate(broker_queue_messages_discarded_total{reason="delivery_limit"}[10m])
          > 0 or rate(broker_queue_messages_dead_lettered_total{reason="delivery_limit"}[10m]) > 0 or
          last_over_time(broker_losses_attributed{reason="delivery_limit"}[10m]) == 1 or
          broker_queue_exhausted_rate_per_second{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}))
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} messages a second reach their delivery limit{{ with $labels.queue }} in queue {{ .
            }}{{ end }}{{ with $labels.queue_type }} ({{ . }}){{ end }}{{ with $labels.vhost }} in vhost {{ . }}{{ end
            }}"
          description: They are dead-lettered, or dropped if the queue has no target. Find out why consumers fail on them.
  - name: brokerscope-clients
    rules:
      - alert: ConsumerStuck
        expr: max without (broker_role)
          (broker_consumer_stuck_time_seconds{queue!~"|#REPLAY_LOG_.*|#REPLAY_TOPICS_.*|#CFGSYNC/.*|#pq/.*"}) > 900
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Queue {{ $labels.queue }}{{ with $labels.queue_type }} ({{ . }}){{ end }} in vhost {{ $labels.vhost }} has a
            consumer that has held messages and acknowledged none for {{ $value | humanizeDuration }}
          description: No other consumer can have those messages. Restart that client, and they are delivered again. If one
            message may really take this long, raise the threshold for the queue's owner.
      - alert: ClientLeaking
        expr: max without (broker_role) (broker_client_leaked) > 50
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A client{{ with $labels.user }} of user {{ . }}{{ end }}{{ with $labels.vhost }} in vhost {{ . }}{{ end }} has
            {{ $value | humanize }} {{ $labels.kind }} open, and keeps opening more
          description: It opens them for each task and does not close them. Restarting it frees them until its code is mended.
      - alert: LoginsFailing
        expr: sum without (broker_role) (rate(broker_logins_refused_total[5m])) > 0.01
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} logins a second are refused{{ with $labels.user }} for user {{ . }}{{ end }}"
          description: A client has an old password or lacks a permission, or somebody is guessing. The broker's log gives its
            address.
      - alert: ConnectionChurn
        expr: sum without (broker_role) (rate(broker_connections_opened_total[5m])) > clamp_max(clamp_min((avg_over_time(sum
          without (broker_role) (rate(broker_connections_opened_total[5m]))[6h:1m]) * 5), 1), 20)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} connections a second are opened"
          description: A client reconnects in a loop or connects for each message. Reuse connections, or put a proxy in front.
  - name: brokerscope-host
    rules:
      - alert: HostMemoryLow
        expr: (max without (broker_role) (system_memory_linux_available_bytes) / (max without (broker_role)
          (system_memory_limit_bytes) > 0)) < 0.2
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the host's memory is available
          description: Deliveries become disk reads, and then the kernel kills processes. Find what holds memory, or add some.
      - alert: CpuUserHigh
        expr: (sum without (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total{cpu_mode="user"}[5m])) / (sum without
          (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total[5m])) > 0)) > 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of CPU time is user"
          description: The broker is near capacity. Add CPU, spread the load, or publish in batches.
      - alert: CpuSystemHigh
        expr: (sum without (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total{cpu_mode="system"}[5m])) / (sum without
          (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total[5m])) > 0)) > 0.4
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of CPU time is system"
          description: Usually connection churn or many small frames. Reuse connections, or put a proxy in front.
      - alert: CpuIowaitHigh
        expr: (sum without (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total{cpu_mode="iowait"}[5m])) / (sum without
          (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total[5m])) > 0)) > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of CPU time is iowait"
          description: Confirms wait for a slow disk, or a backlog is read back. Use a faster disk, batch confirms, shorten queues.
      - alert: CpuStealHigh
        expr: (sum without (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total{cpu_mode="steal"}[5m])) / (sum without
          (broker_role, cpu_mode) (rate(system_cpu_time_seconds_total[5m])) > 0)) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of CPU time is steal"
          description: A neighbour on shared hardware takes the CPU. Move to dedicated hardware.
  - name: brokerscope-gateway
    rules:
      - alert: NoTargets
        expr: max without (broker_role) (brokerscope_discovery_empty) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Discovery lists no target
          description: Nothing that discovery found earlier is watched now, and its alerts end as no longer watched after five
            minutes. Check the files, url, name or selector under `discovery`.
      - alert: LoginRefused
        expr: max without (broker_role) (brokerscope_login_refused) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Login refused: {{ $labels.source }} does not accept the gateway's credentials (HTTP 401 or 403)"
          description: The checks that need this login are unjudged, and their open alerts stay open. Correct the username,
            password or token in the gateway's configuration, and reload it.
      - alert: CollectionFailing
        expr: max without (broker_role) (brokerscope_collection_up) < 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Collections from {{ $labels.endpoint }} of {{ $labels.source }} fail
          description: Its metrics are missing, and the checks that need them are unjudged. `brokerscope doctor` gives the cause.
      - alert: LinesSkipped
        expr: sum without (broker_role) (rate(brokerscope_lines_skipped_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize }} lines a second from {{ $labels.endpoint }} of {{ $labels.source }} cannot be read"
          description: Their series are missing. The gateway's log gives the cause, often a name that the source does not escape.
      - alert: PeerSilent
        expr: max without (broker_role) (brokerscope_peer_up) < 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A peer gateway does not answer
          description: The host may be down with it. Check that the host and its gateway are running.
      - alert: NotifyFailing
        expr: max without (broker_role) (brokerscope_notifier_up) < 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Notifier {{ $labels.notifier }} cannot deliver
          description: Its messages wait and are retried. `brokerscope notify --test` shows the service's answer.
      - alert: ExportFailing
        expr: max without (broker_role) (brokerscope_exporter_up) < 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Exporter {{ $labels.exporter }} cannot deliver
          description: Points wait in the backlog until it is full. `brokerscope doctor` gives the backend's answer.
      - alert: PointsDropped
        expr: ((sum without (broker_role, source, endpoint, reason)
          (increase(brokerscope_points_dropped_total{reason!="no_logs_endpoint"}[5m])) + sum without (broker_role)
          (increase(brokerscope_points_rejected_total[5m]))) or sum without (broker_role, source, endpoint, reason)
          (increase(brokerscope_points_dropped_total{reason!="no_logs_endpoint"}[5m])) or sum without (broker_role)
          (increase(brokerscope_points_rejected_total[5m]))) > 0
        for: 0s
        labels:
          severity: warning
        annotations:
          summary: Exporter {{ $labels.exporter }} lost {{ $value | humanize }} points in the last 5 minutes
          description: The backend has a gap. The gateway's log and `brokerscope_points_dropped_total` give the reason.
      - alert: BacklogInMemory
        expr: max without (broker_role) (brokerscope_backlog_durable) < 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The backlog of exporter {{ $labels.exporter }} is in memory
          description: A restart would lose it. Make `state_dir` writable, and free space on its disk.
  - name: brokerscope-totals
    rules:
      - record: cluster:broker_messages_ready:sum
        expr: (sum by (broker_cluster) ((broker_messages_ready{broker_cluster!="", broker_role=~"leader|active"} and topk by
          (broker_cluster, job, service_name) (1, timestamp(broker_messages_ready{broker_cluster!="",
          broker_role=~"leader|active"})))) or (sum by (broker_cluster) ((broker_messages_ready{broker_cluster!="",
          broker_role!~"leader|active"} unless on (job, instance, service_name, service_instance_id) (sum without
          (broker_role) (count_over_time(broker_up[10m])) > 12 unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m])))) - sum by (broker_cluster)
          ((broker_queue_messages_ready{broker_cluster!="", broker_role!~"leader|active"} unless on (job, instance,
          service_name, service_instance_id) (sum without (broker_role) (count_over_time(broker_up[10m])) > 12 unless on
          (job, instance, service_name, service_instance_id) count_over_time(broker_up[1m])))) + sum by (broker_cluster)
          ((broker_queue_messages_ready{broker_cluster!="", broker_role!~"leader|active"} unless on (job, instance,
          service_name, service_instance_id) (sum without (broker_role) (count_over_time(broker_up[10m])) > 12 unless on
          (job, instance, service_name, service_instance_id) count_over_time(broker_up[1m]))) and
          (broker_queue_messages_ready{broker_cluster!="", broker_role!~"leader|active"} and topk by (broker_cluster,
          job, service_name, vhost, queue, queue_type) (1, timestamp(broker_queue_messages_ready{broker_cluster!="",
          broker_role!~"leader|active"}))))) or sum by (broker_cluster) ((broker_messages_ready{broker_cluster!="",
          broker_role!~"leader|active"} unless on (job, instance, service_name, service_instance_id) (sum without
          (broker_role) (count_over_time(broker_up[10m])) > 12 unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m])))) or sum by (broker_cluster) ((max without (broker_role)
          (broker_messages_ready{broker_cluster=""}) unless on (job, instance, service_name, service_instance_id) (sum
          without (broker_role) (count_over_time(broker_up[10m])) > 12 unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m])))))
      - record: cluster:broker_messages_unacked:sum
        expr: (sum by (broker_cluster) ((broker_messages_unacked{broker_cluster!="", broker_role=~"leader|active"} and topk by
          (broker_cluster, job, service_name) (1, timestamp(broker_messages_unacked{broker_cluster!="",
          broker_role=~"leader|active"})))) or (sum by (broker_cluster) ((broker_messages_unacked{broker_cluster!="",
          broker_role!~"leader|active"} unless on (job, instance, service_name, service_instance_id) (sum without
          (broker_role) (count_over_time(broker_up[10m])) > 12 unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m])))) - sum by (broker_cluster)
          ((broker_queue_messages_unacked{broker_cluster!="", broker_role!~"leader|active"} unless on (job, instance,
          service_name, service_instance_id) (sum without (broker_role) (count_over_time(broker_up[10m])) > 12 unless on
          (job, instance, service_name, service_instance_id) count_over_time(broker_up[1m])))) + sum by (broker_cluster)
          ((broker_queue_messages_unacked{broker_cluster!="", broker_role!~"leader|active"} unless on (job, instance,
          service_name, service_instance_id) (sum without (broker_role) (count_over_time(broker_up[10m])) > 12 unless on
          (job, instance, service_name, service_instance_id) count_over_time(broker_up[1m]))) and
          (broker_queue_messages_unacked{broker_cluster!="", broker_role!~"leader|active"} and topk by (broker_cluster,
          job, service_name, vhost, queue, queue_type) (1, timestamp(broker_queue_messages_unacked{broker_cluster!="",
          broker_role!~"leader|active"}))))) or sum by (broker_cluster) ((broker_messages_unacked{broker_cluster!="",
          broker_role!~"leader|active"} unless on (job, instance, service_name, service_instance_id) (sum without
          (broker_role) (count_over_time(broker_up[10m])) > 12 unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m])))) or sum by (broker_cluster) ((max without (broker_role)
          (broker_messages_unacked{broker_cluster=""}) unless on (job, instance, service_name, service_instance_id) (sum
          without (broker_role) (count_over_time(broker_up[10m])) > 12 unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m])))))
      - record: cluster_queue:broker_queue_depth:sum
        expr: sum by (broker_cluster, vhost, queue, queue_type, team) ((broker_queue_depth{broker_cluster!=""} and topk by
          (broker_cluster, job, service_name, vhost, queue, queue_type) (1,
          timestamp(broker_queue_depth{broker_cluster!=""}))) or (max without (broker_role)
          (broker_queue_depth{broker_cluster=""}) unless on (job, instance, service_name, service_instance_id) (sum
          without (broker_role) (count_over_time(broker_up[10m])) > 12 unless on (job, instance, service_name,
          service_instance_id) count_over_time(broker_up[1m]))))
