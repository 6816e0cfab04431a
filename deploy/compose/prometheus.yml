global:
  evaluation_interval: 15s
rule_files: [rules.yml]
storage:
  tsdb:
    # Accepts the late points that a gateway sends from its backlog after an outage.
    out_of_order_time_window: 1h
