# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
# A look with no exp_samples expects the alert to be quiet.
tests:
  - name: a source is silent unless it is busy on some node, restarted, new or removed
    interval: 1m
    input_series:
      - {series: 'iosor_source_last_accepted_seconds{job="iosor", instance="a", source="silent"}', values: 60x130}
      - {series: 'iosor_source_last_accepted_seconds{job="iosor", instance="a", source="unused"}', values: 0x130}
      - {series: 'iosor_source_last_accepted_seconds{job="iosor", instance="a", source="busy"}', values: 0+60x130}
      - {series: 'iosor_source_last_accepted_seconds{job="iosor", instance="b", source="busy"}', values: 0x130}
      - {series: 'iosor_source_last_accepted_seconds{job="iosor", instance="a", source="restarted"}', values: 0+60x100 0x30}
      - {series: 'iosor_source_last_accepted_seconds{job="iosor", instance="a", source="new"}', values: _x100 0x30}
      - {series: 'iosor_source_last_accepted_seconds{job="iosor", instance="a", source="removed"}', values: 60x100 stale}
    promql_expr_test:
      - expr: &IosorSourceSilent 'sum without (alertname, alertstate) (ALERTS{alertname="IosorSourceSilent", alertstate="firing"})'
        eval_time: 50m
      - expr: *IosorSourceSilent
        eval_time: 120m
        exp_samples:
          - {labels: '{job="iosor", source="silent", severity="warning"}', value: 1}
          - {labels: '{job="iosor", source="unused", severity="warning"}', value: 1}

  - name: the first bad signature counts, and a few scans do not
    interval: 1m
    input_series:
      - {series: 'iosor_rejected_total{job="iosor", instance="a", source="main", reason="bad_signature"}', values: _x10 1x40}
      - {series: 'iosor_rejected_total{job="iosor", instance="a", source="main", reason="missing"}', values: 0+1x50}
      - {series: 'iosor_rejected_total{job="iosor", instance="a", source="main", reason="network"}', values: 0x20 0+5x30}
      - {series: 'iosor_rejected_total{job="iosor", instance="a", source="main", reason="unparsed"}', values: 0+5x50}
    promql_expr_test:
      - expr: &IosorSignatureFailures 'sum without (alertname, alertstate) (ALERTS{alertname="IosorSignatureFailures", alertstate="firing"})'
        eval_time: 5m
      - expr: *IosorSignatureFailures
        eval_time: 11m
        exp_samples:
          - {labels: '{job="iosor", source="main", reason="bad_signature", severity="warning"}', value: 1}
      - expr: *IosorSignatureFailures
        eval_time: 45m
        exp_samples:
          - {labels: '{job="iosor", source="main", reason="network", severity="warning"}', value: 1}

  - name: an unreadable request
    interval: 1m
    input_series:
      - {series: 'iosor_rejected_total{job="iosor", instance="a", source="main", reason="unparsed"}', values: _x10 1x40}
      - {series: 'iosor_rejected_total{job="iosor", instance="a", source="main", reason="missing"}', values: 0+5x50}
    promql_expr_test:
      - expr: &IosorUnparsedRequests 'sum without (alertname, alertstate) (ALERTS{alertname="IosorUnparsedRequests", alertstate="firing"})'
        eval_time: 5m
      - expr: *IosorUnparsedRequests
        eval_time: 11m
        exp_samples:
          - {labels: '{job="iosor", source="main", reason="unparsed", severity="warning"}', value: 1}
      - {expr: *IosorUnparsedRequests, eval_time: 45m}

  - name: lasting shedding, and not one burst
    interval: 1m
    input_series:
      - {series: 'iosor_shed_total{job="iosor", instance="a", class="bulk"}', values: 0+10x10 100x20}
      - {series: 'iosor_shed_total{job="iosor", instance="a", class="normal"}', values: 0x3 500x30}
    promql_expr_test:
      - expr: &IosorShedding 'sum without (alertname, alertstate) (ALERTS{alertname="IosorShedding", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorShedding
        eval_time: 9m
        exp_samples:
          - {labels: '{job="iosor", class="bulk", severity="warning"}', value: 1}
      - {expr: *IosorShedding, eval_time: 20m}

  - name: one critical message refused
    interval: 1m
    input_series:
      - {series: 'iosor_shed_total{job="iosor", instance="a", class="critical"}', values: 0x5 1x20}
      - {series: 'iosor_shed_total{job="iosor", instance="a", class="bulk"}', values: 0+10x25}
    promql_expr_test:
      - expr: &IosorSheddingCritical 'sum without (alertname, alertstate) (ALERTS{alertname="IosorSheddingCritical", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorSheddingCritical
        eval_time: 7m
        exp_samples:
          - {labels: '{job="iosor", severity="critical"}', value: 1}
      - {expr: *IosorSheddingCritical, eval_time: 20m}

  - name: a lasting flood
    interval: 1m
    input_series:
      - {series: 'iosor_xdp_shedding{job="iosor", instance="a"}', values: 1x10 0x10}
    promql_expr_test:
      - expr: &IosorGuardShedding 'sum without (alertname, alertstate) (ALERTS{alertname="IosorGuardShedding", alertstate="firing"})'
        eval_time: 3m
      - expr: *IosorGuardShedding
        eval_time: 8m
        exp_samples:
          - {labels: '{job="iosor", instance="a", severity="warning"}', value: 1}
      - {expr: *IosorGuardShedding, eval_time: 15m}

  - name: a node that is down, under any job name, and no other program
    interval: 1m
    input_series:
      - {series: 'up{job="sms", instance="a"}', values: 1x5 0x10}
      - {series: 'iosor_ready{job="sms", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="other", instance="a"}', values: 0x15}
    promql_expr_test:
      - expr: &IosorDown 'sum without (alertname, alertstate) (ALERTS{alertname="IosorDown", alertstate="firing"})'
        eval_time: 7m
      - expr: *IosorDown
        eval_time: 10m
        exp_samples:
          - {labels: '{job="sms", instance="a", severity="critical"}', value: 1}

  - name: a failed commit
    interval: 1m
    input_series:
      - {series: 'iosor_failed_total{job="iosor", instance="a"}', values: 0x5 3x20}
    promql_expr_test:
      - expr: &IosorCannotStore 'sum without (alertname, alertstate) (ALERTS{alertname="IosorCannotStore", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorCannotStore
        eval_time: 7m
        exp_samples:
          - {labels: '{job="iosor", instance="a", severity="critical"}', value: 1}
      - {expr: *IosorCannotStore, eval_time: 20m}

  - name: each store that is down, and no broker where there is none
    interval: 1m
    input_series:
      - {series: 'iosor_queue_up{job="iosor", instance="a"}', values: 1 0 1 1 0x10}
      - {series: 'iosor_ledger_up{job="iosor", instance="a"}', values: 1x3 0x10}
      - {series: 'iosor_broker_up{job="iosor", instance="a"}', values: NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
      - {series: 'iosor_broker_up{job="iosor", instance="b"}', values: 1x3 0x10}
    promql_expr_test:
      - expr: &IosorStoreDown 'sum without (alertname, alertstate) (ALERTS{alertname="IosorStoreDown", alertstate="firing"})'
        eval_time: 2m
      - expr: *IosorStoreDown
        eval_time: 8m
        exp_samples:
          - {labels: '{job="iosor", instance="a", store="queue", severity="critical"}', value: 1}
          - {labels: '{job="iosor", instance="a", store="ledger", severity="critical"}', value: 1}
          - {labels: '{job="iosor", instance="b", store="broker", severity="critical"}', value: 1}

  - name: a spool that waits for Redis, or for its replicas
    interval: 1m
    input_series:
      - {series: 'iosor_spool_waiting{job="iosor", instance="a"}', values: 5x5 0x20}
      - {series: 'iosor_spool_unconfirmed{job="iosor", instance="a"}', values: 0x15 2x10}
    promql_expr_test:
      - expr: &IosorSpoolInUse 'sum without (alertname, alertstate) (ALERTS{alertname="IosorSpoolInUse", alertstate="firing"})'
        eval_time: 1m
      - expr: *IosorSpoolInUse
        eval_time: 4m
        exp_samples:
          - {labels: '{job="iosor", instance="a", severity="warning"}', value: 1}
      - {expr: *IosorSpoolInUse, eval_time: 10m}
      - expr: *IosorSpoolInUse
        eval_time: 20m
        exp_samples:
          - {labels: '{job="iosor", instance="a", severity="warning"}', value: 1}

  - name: entries deleted from Redis
    interval: 1m
    input_series:
      - {series: 'iosor_queue_vanished_total{job="iosor", instance="a"}', values: 0x5 2x80}
    promql_expr_test:
      - expr: &IosorQueueEntriesVanished 'sum without (alertname, alertstate) (ALERTS{alertname="IosorQueueEntriesVanished", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorQueueEntriesVanished
        eval_time: 7m
        exp_samples:
          - {labels: '{job="iosor", severity="critical"}', value: 1}
      - {expr: *IosorQueueEntriesVanished, eval_time: 80m}

  - name: lasting broker errors, and not one reconnection
    interval: 1m
    input_series:
      - {series: 'iosor_broker_errors_total{job="iosor", instance="a", kind="blocked"}', values: 0+2x10 20x20}
      - {series: 'iosor_broker_errors_total{job="iosor", instance="a", kind="failed"}', values: 0x3 1x30}
    promql_expr_test:
      - expr: &IosorBrokerErrors 'sum without (alertname, alertstate) (ALERTS{alertname="IosorBrokerErrors", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorBrokerErrors
        eval_time: 9m
        exp_samples:
          - {labels: '{job="iosor", kind="blocked", severity="warning"}', value: 1}
      - {expr: *IosorBrokerErrors, eval_time: 20m}

  - name: a backlog that no node works on
    interval: 1m
    input_series:
      - {series: 'iosor_backlog{job="iosor", instance="a"}', values: 50x20 0x10}
      - {series: 'iosor_worker_entries_total{job="iosor", instance="a"}', values: 0x30}
      - {series: 'iosor_worker_entries_total{job="iosor", instance="b"}', values: 0+9x10 90x20}
    promql_expr_test:
      - expr: &IosorBacklogStalled 'sum without (alertname, alertstate) (ALERTS{alertname="IosorBacklogStalled", alertstate="firing"})'
        eval_time: 9m
      - expr: *IosorBacklogStalled
        eval_time: 18m
        exp_samples:
          - {labels: '{job="iosor", severity="critical"}', value: 1}
      - {expr: *IosorBacklogStalled, eval_time: 28m}

  - name: a critical message that waits five minutes
    interval: 1m
    input_series:
      - {series: 'iosor_oldest_undelivered_critical_seconds{job="iosor", instance="a"}', values: 0+60x10 0x10}
    promql_expr_test:
      - expr: &IosorCriticalUndelivered 'sum without (alertname, alertstate) (ALERTS{alertname="IosorCriticalUndelivered", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorCriticalUndelivered
        eval_time: 7m
        exp_samples:
          - {labels: '{job="iosor", severity="critical"}', value: 1}
      - {expr: *IosorCriticalUndelivered, eval_time: 15m}

  - name: the first dead letter, but not an erased one
    interval: 1m
    input_series:
      - {series: 'iosor_delivery_dead_letters_total{job="iosor", instance="a", reason="exhausted"}', values: _x10 1x90}
      - {series: 'iosor_delivery_dead_letters_total{job="iosor", instance="a", reason="erased"}', values: 0+1x100}
    promql_expr_test:
      - expr: &IosorDeadLetters 'sum without (alertname, alertstate) (ALERTS{alertname="IosorDeadLetters", alertstate="firing"})'
        eval_time: 5m
      - expr: *IosorDeadLetters
        eval_time: 11m
        exp_samples:
          - {labels: '{job="iosor", severity="warning"}', value: 1}
      - {expr: *IosorDeadLetters, eval_time: 90m}

  - name: a hold that lasts
    interval: 1m
    input_series:
      - {series: 'iosor_held_messages{job="iosor", instance="a"}', values: 3x20 0x10}
    promql_expr_test:
      - expr: &IosorMessagesHeld 'sum without (alertname, alertstate) (ALERTS{alertname="IosorMessagesHeld", alertstate="firing"})'
        eval_time: 10m
      - expr: *IosorMessagesHeld
        eval_time: 18m
        exp_samples:
          - {labels: '{job="iosor", severity="warning"}', value: 1}
      - {expr: *IosorMessagesHeld, eval_time: 25m}

  - name: an unrouted message
    interval: 1m
    input_series:
      - {series: 'iosor_unrouted_total{job="iosor", instance="a"}', values: 0x5 1x80}
    promql_expr_test:
      - expr: &IosorUnroutedMessages 'sum without (alertname, alertstate) (ALERTS{alertname="IosorUnroutedMessages", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorUnroutedMessages
        eval_time: 7m
        exp_samples:
          - {labels: '{job="iosor", severity="warning"}', value: 1}
      - {expr: *IosorUnroutedMessages, eval_time: 80m}

  - name: an entry set aside, until it is settled
    interval: 1m
    input_series:
      - {series: 'iosor_set_aside_entries{job="iosor", instance="a"}', values: 0x5 1x10 0x10}
    promql_expr_test:
      - expr: &IosorEntriesSetAside 'sum without (alertname, alertstate) (ALERTS{alertname="IosorEntriesSetAside", alertstate="firing"})'
        eval_time: 4m
      - expr: *IosorEntriesSetAside
        eval_time: 7m
        exp_samples:
          - {labels: '{job="iosor", severity="critical"}', value: 1}
      - {expr: *IosorEntriesSetAside, eval_time: 25m}
