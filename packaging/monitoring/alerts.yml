# Prometheus rules for iosor. monitoring.md says what to do about each alert.
# One job is one installation.
groups:
  - name: iosor-intake
    rules:
      # A source's series appears with its first rejection, which increase() alone would miss.
      - record: iosor:rejected:increase15m
        expr: |
          sum by (job, source, reason) (
            (iosor_rejected_total unless last_over_time(iosor_rejected_total[1h] offset 15m))
            or increase(iosor_rejected_total[15m])
          )

      # Looking back an hour bridges a restart, which sets the gauge to 0, and spares a new source.
      - alert: IosorSourceSilent
        expr: |
          time() - max by (job, source) (max_over_time(iosor_source_last_accepted_seconds[1h])) > 3600
          and on (job, source) iosor_source_last_accepted_seconds
          and on (job, source) iosor_source_last_accepted_seconds offset 1h
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} has brought no message for an hour"

      # A scanner sends no credentials at all, so a few such requests prove nothing.
      - alert: IosorSignatureFailures
        expr: |
          iosor:rejected:increase15m{reason!~"missing|network|unparsed"} > 0
          or iosor:rejected:increase15m{reason=~"missing|network"} > 20
        labels: {severity: warning}
        annotations:
          summary: "Requests to source {{ $labels.source }} fail verification: {{ $labels.reason }}"

      - alert: IosorUnparsedRequests
        expr: iosor:rejected:increase15m{reason="unparsed"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} sends authentic requests that cannot be read"

      - alert: IosorShedding
        expr: sum by (job, class) (rate(iosor_shed_total{class!="critical"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "iosor keeps refusing {{ $labels.class }} messages"

      - alert: IosorSheddingCritical
        expr: sum by (job) (increase(iosor_shed_total{class="critical"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: iosor refused critical messages

      - alert: IosorGuardShedding
        expr: iosor_xdp_shedding == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The XDP guard of {{ $labels.instance }} is holding off a flood"

  - name: iosor-stores
    rules:
      # `up` knows nothing of iosor, so the job is recognised by what it exported before.
      - alert: IosorDown
        expr: up == 0 and on (job) (last_over_time(iosor_ready[1d]) or up{job="iosor"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: IosorCannotStore
        expr: increase(iosor_failed_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refused messages that it could not store"

      - alert: IosorStoreDown
        expr: |
          label_replace(iosor_queue_up == 0, "store", "queue", "", "")
          or on (job, instance, store) label_replace(iosor_ledger_up == 0, "store", "ledger", "", "")
          or on (job, instance, store) label_replace(iosor_broker_up == 0, "store", "broker", "", "")
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the {{ $labels.store }}"

      - alert: IosorSpoolInUse
        expr: iosor_spool_waiting + iosor_spool_unconfirmed > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Acknowledged messages depend on the disk of {{ $labels.instance }}"

      - alert: IosorQueueEntriesVanished
        expr: sum by (job) (increase(iosor_queue_vanished_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Something deleted queued messages from Redis

      - alert: IosorBrokerErrors
        expr: sum by (job, kind) (rate(iosor_broker_errors_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls to the broker keep failing: {{ $labels.kind }}"

  - name: iosor-messages
    rules:
      - alert: IosorBacklogStalled
        expr: |
          max by (job) (iosor_backlog) > 0
          and sum by (job) (rate(iosor_worker_entries_total[2m])) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Messages are queued, and no worker settles any

      - alert: IosorCriticalUndelivered
        expr: max by (job) (iosor_oldest_undelivered_critical_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: "A critical message has awaited delivery for {{ $value | humanizeDuration }}"

      - alert: IosorDeadLetters
        expr: |
          sum by (job) (
            (
              iosor_delivery_dead_letters_total{reason!="erased"}
              unless last_over_time(iosor_delivery_dead_letters_total[1h] offset 1h)
            )
            or increase(iosor_delivery_dead_letters_total{reason!="erased"}[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Deliveries were given up on

      - alert: IosorMessagesHeld
        expr: max by (job) (iosor_held_messages) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait to be paid for"

      - alert: IosorUnroutedMessages
        expr: sum by (job) (increase(iosor_unrouted_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages came to a number that no tenant holds

      - alert: IosorEntriesSetAside
        expr: max by (job) (iosor_set_aside_entries) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} acknowledged entries could not be settled"
