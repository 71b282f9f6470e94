# Alert rules for Billet. See docs/tasks/monitoring.md.
#
# The servers of one fleet share a Prometheus job, and each reports the same fleet gauges. So a rule
# about the fleet takes `max by (job)`, and fires once. A rule about one server keeps `instance`.
# Only the first two rules depend on the job's name, which must start with "billet".
groups:
  - name: billet-servers
    rules:
      - alert: BilletNotScraped
        expr: absent(up{job=~"billet.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no Billet target, so no other Billet alert can fire.
          action: Check the scrape job, its service discovery, and that its name starts with billet.

      - alert: BilletServerDown
        expr: up{job=~"billet.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          action: >-
            Read the target's error in Prometheus. For 401 or 403, give it a token with the role
            read. Otherwise read the server's log. Running replicas are not affected.

      - alert: BilletNoSingleWriter
        expr: sum by (job) (billet_writer) != 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} writers, and should have one."
          action: >-
            Run `billet servers`. With no writer, check PostgreSQL. With several, the job scrapes
            servers that do not share a store, so give each fleet a job of its own.

      - alert: BilletServerLagging
        expr: billet_state_age_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} may be answering from an old state."
          action: Check its connection to PostgreSQL, and take it out of the load balancer.

      - alert: BilletRequestsFailing
        expr: >-
          sum by (job, instance) (rate(billet_request_seconds_count{status=~"5.."}[5m]))
          / sum by (job, instance) (rate(billet_request_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails more than 5% of its requests."
          action: Read the server's log. For 503, check the store and the free space on its disk.

      - alert: BilletOverloaded
        expr: >-
          sum by (job, instance) (rate(billet_request_seconds_count{status="429"}[5m]))
          / sum by (job, instance) (rate(billet_request_seconds_count[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses more than 1% of its requests with 429."
          action: Find the busy route on the dashboard. Slow its client down, or raise --queue.

      - alert: BilletCommitsSlow
        expr: >-
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(billet_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of commits on {{ $labels.instance }} take over a second."
          action: Check the latency of the store's disk, or of PostgreSQL. Every write waits for it.

  - name: billet-fleet
    rules:
      - alert: BilletNodesDown
        expr: >-
          max by (job) (billet_nodes_by_status{status="down"}) / max by (job) (billet_nodes) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than 10% of the nodes of {{ $labels.job }} are down."
          action: Run `billet node list`, and look for a rack or zone that they share.

      - alert: BilletHoldingOff
        expr: max by (job) (billet_holding_off) == 1 and max by (job) (billet_silent_nodes) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} is not replacing the replicas on its silent nodes."
          action: >-
            Many nodes stopped sending heartbeats together, so check the network first. For each
            node that is really lost, run `billet node down NAME`.

      - alert: BilletNodesDrainingLong
        # A drained node stays `draining`, so this is also a reminder to finish the maintenance.
        expr: max by (job) (billet_nodes_by_status{status="draining"}) > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job }} has had nodes draining for a day."
          action: >-
            Run `billet node list`. If such a node still has replicas, make room for them elsewhere.
            If its maintenance is over, run `billet node ready NAME`.

      - alert: BilletPaused
        expr: max by (job) (billet_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Moves and evictions in {{ $labels.job }} have been paused for an hour."
          action: Run `billet audit` to see who paused them, and `billet resume` once it is safe.

      - alert: BilletCapacityLow
        expr: >-
          max by (job, resource) (billet_used) / max by (job, resource) (billet_capacity > 0) > 0.9
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "More than 90% of the {{ $labels.resource }} in {{ $labels.job }} is allocated."
          action: Run `billet advise` to see if the fleet would survive a failure, and add nodes.

      - alert: BilletWorkloadPendingLong
        expr: max by (job) (billet_oldest_pending_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A workload in {{ $labels.job }} has been pending for over an hour."
          action: Run `billet workload list --pending` to see what it waits for.

      - alert: BilletQueueStarved
        expr: >-
          max by (job, queue) (billet_queue_oldest_wait_seconds) > 1800
          and max by (job, queue) (billet_queue_share)
            < max by (job, queue) (billet_queue_fair_share) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} is waiting with less than half of its fair share."
          action: >-
            Run `billet queue list`. Raise its limit if it has reached that. If other queues hold
            the room, give it a guarantee.

  - name: billet-policies
    rules:
      - alert: BilletScorerSuspended
        expr: max by (job, policy, scorer) (billet_scorer_suspended{role="live"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Scorer {{ $labels.scorer }} of policy {{ $labels.policy }} is suspended."
          action: >-
            Its on_fault setting now applies to every placement. Run `billet policy list`, and
            `billet policy rollback` if a new version brought the fault.

      - alert: BilletScorerFaulting
        # Each server counts only its own calls, so these are summed.
        expr: >-
          sum by (job, policy, scorer) (increase(billet_scorer_faults_total{role="live"}[15m])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Scorer {{ $labels.scorer }} of policy {{ $labels.policy }} keeps faulting."
          action: Read the fault in the server's log. Mend the scorer, or raise its limits.

      - alert: BilletPolicyFileRefused
        expr: max by (job, policy) (billet_policy_file_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The file of policy {{ $labels.policy }} was refused."
          action: The last good version stays live. Run `billet policy list` for the reason.

      - alert: BilletQueueFileRefused
        expr: max by (job) (billet_queue_file_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The file of queues of {{ $labels.job }} was refused."
          action: The queues stay as they were. Read the reason in the server's log.
