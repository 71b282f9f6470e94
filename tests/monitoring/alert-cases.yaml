# Cases for `promtool test rules`. Each gives series with one sample a minute, the times at which a
# rule must be quiet, and a time at which it must fire.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: Another job is scraped, and after ten minutes Billet is not
    interval: 1m
    input_series:
      - series: up{job="node", instance="a"}
        values: 1x30
      - series: up{job="billet", instance="a"}
        values: 1x10 stale
    alert_rule_test:
      - {alertname: BilletNotScraped, eval_time: 10m, exp_alerts: []}
      - {alertname: BilletNotScraped, eval_time: 14m, exp_alerts: []}
      - alertname: BilletNotScraped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus has no Billet target, so no other Billet alert can fire.
              action: >-
                Check the scrape job, its service discovery, and that its name starts with billet.

  - name: One server misses a scrape, and later goes down
    interval: 1m
    input_series:
      - series: up{job="billet", instance="a"}
        values: 1 0 1 1 0x10
      - series: up{job="billet", instance="b"}
        values: 1x15
      - series: up{job="node", instance="a"}
        values: 0x15
    alert_rule_test:
      - {alertname: BilletServerDown, eval_time: 1m, exp_alerts: []}
      - {alertname: BilletServerDown, eval_time: 3m, exp_alerts: []}
      - alertname: BilletServerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: billet, instance: a, severity: critical}
            exp_annotations:
              summary: a does not answer scrapes.
              action: >-
                Read the target's error in Prometheus. For 401 or 403, give it a token with the role
                read. Otherwise read the server's log. Running replicas are not affected.

  - name: The writer changes, and later there is none
    interval: 1m
    input_series:
      - series: billet_writer{job="billet", instance="a"}
        values: 1 1 0x20
      - series: billet_writer{job="billet", instance="b"}
        values: 0 0 0 1x5 0x15
    alert_rule_test:
      - {alertname: BilletNoSingleWriter, eval_time: 2m, exp_alerts: []}
      - {alertname: BilletNoSingleWriter, eval_time: 8m, exp_alerts: []}
      - alertname: BilletNoSingleWriter
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: billet, severity: critical}
            exp_annotations:
              summary: billet has 0 writers, and should have one.
              action: >-
                Run `billet servers`. With no writer, check PostgreSQL. With several, the job
                scrapes servers that do not share a store, so give each fleet a job of its own.

  - name: Two fleets have a writer each, until a third writer joins one job
    interval: 1m
    input_series:
      - series: billet_writer{job="billet", instance="a"}
        values: 1x20
      - series: billet_writer{job="billet", instance="b"}
        values: 0x9 1x10
      - series: billet_writer{job="billet-test", instance="c"}
        values: 1x20
    alert_rule_test:
      - {alertname: BilletNoSingleWriter, eval_time: 8m, exp_alerts: []}
      - alertname: BilletNoSingleWriter
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: billet, severity: critical}
            exp_annotations:
              summary: billet has 2 writers, and should have one.
              action: >-
                Run `billet servers`. With no writer, check PostgreSQL. With several, the job
                scrapes servers that do not share a store, so give each fleet a job of its own.

  - name: One server loses its database
    interval: 1m
    input_series:
      - series: billet_state_age_seconds{job="billet", instance="a"}
        values: 1x5 60+60x10
      - series: billet_state_age_seconds{job="billet", instance="b"}
        values: 0x20
    alert_rule_test:
      - {alertname: BilletServerLagging, eval_time: 5m, exp_alerts: []}
      - alertname: BilletServerLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: billet, instance: a, severity: warning}
            exp_annotations:
              summary: a may be answering from an old state.
              action: Check its connection to PostgreSQL, and take it out of the load balancer.

  - name: Errors rise from 1% to 17%, and those of clients do not count
    interval: 1m
    input_series:
      - series: billet_request_seconds_count{job="billet", instance="a", status="200"}
        values: 0+600x40
      - series: billet_request_seconds_count{job="billet", instance="a", status="404"}
        values: 0+400x40
      - series: billet_request_seconds_count{job="billet", instance="a", status="503"}
        values: 0+10x20 400+200x20
    alert_rule_test:
      - {alertname: BilletRequestsFailing, eval_time: 20m, exp_alerts: []}
      - alertname: BilletRequestsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: billet, instance: a, severity: critical}
            exp_annotations:
              summary: a fails more than 5% of its requests.
              action: >-
                Read the server's log. For 503, check the store and the free space on its disk.

  - name: Refusals rise from 0.1% to 5%
    interval: 1m
    input_series:
      - series: billet_request_seconds_count{job="billet", instance="a", status="200"}
        values: 0+1000x40
      - series: billet_request_seconds_count{job="billet", instance="a", status="429"}
        values: 0+1x20 70+50x20
    alert_rule_test:
      - {alertname: BilletOverloaded, eval_time: 20m, exp_alerts: []}
      - alertname: BilletOverloaded
        eval_time: 38m
        exp_alerts:
          - exp_labels: {job: billet, instance: a, severity: warning}
            exp_annotations:
              summary: a refuses more than 1% of its requests with 429.
              action: Find the busy route on the dashboard. Slow its client down, or raise --queue.

  - name: Commits are quick, and then take seconds
    interval: 1m
    input_series:
      - series: billet_commit_seconds_bucket{job="billet", instance="a", le="0.65536"}
        values: 0+100x20 2000x20
      - series: billet_commit_seconds_bucket{job="billet", instance="a", le="2.62144"}
        values: 0+100x41
      - series: billet_commit_seconds_bucket{job="billet", instance="a", le="+Inf"}
        values: 0+100x41
    alert_rule_test:
      - {alertname: BilletCommitsSlow, eval_time: 20m, exp_alerts: []}
      - alertname: BilletCommitsSlow
        eval_time: 38m
        exp_alerts:
          - exp_labels: {job: billet, instance: a, severity: warning}
            exp_annotations:
              summary: The slowest 1% of commits on a take over a second.
              action: >-
                Check the latency of the store's disk, or of PostgreSQL. Every write waits for it.

  - name: Two servers both see 8 nodes of 100 down, and then 20
    interval: 1m
    input_series:
      - series: billet_nodes{job="billet", instance="a"}
        values: 100x40
      - series: billet_nodes{job="billet", instance="b"}
        values: 100x40
      - series: billet_nodes_by_status{job="billet", instance="a", status="down"}
        values: 8x20 20x20
      - series: billet_nodes_by_status{job="billet", instance="b", status="down"}
        values: 8x20 20x20
      - series: billet_nodes_by_status{job="billet", instance="a", status="cordoned"}
        values: 30x40
    alert_rule_test:
      - {alertname: BilletNodesDown, eval_time: 20m, exp_alerts: []}
      - alertname: BilletNodesDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: billet, severity: warning}
            exp_annotations:
              summary: More than 10% of the nodes of billet are down.
              action: Run `billet node list`, and look for a rack or zone that they share.

  - name: The server holds off after a restart, and later because nodes are silent
    interval: 1m
    input_series:
      - series: billet_holding_off{job="billet", instance="a"}
        values: 1x9 0x9 1x10
      - series: billet_holding_off{job="billet", instance="b"}
        values: 1x9 0x9 1x10
      - series: billet_silent_nodes{job="billet", instance="a"}
        values: 0x9 1x9 40x10
      - series: billet_silent_nodes{job="billet", instance="b"}
        values: 0x9 1x9 40x10
    alert_rule_test:
      - {alertname: BilletHoldingOff, eval_time: 9m, exp_alerts: []}
      - {alertname: BilletHoldingOff, eval_time: 19m, exp_alerts: []}
      - alertname: BilletHoldingOff
        eval_time: 28m
        exp_alerts:
          - exp_labels: {job: billet, severity: critical}
            exp_annotations:
              summary: billet is not replacing the replicas on its silent nodes.
              action: >-
                Many nodes stopped sending heartbeats together, so check the network first. For each
                node that is really lost, run `billet node down NAME`.

  - name: A node is still draining after a day
    interval: 1m
    input_series:
      - series: billet_nodes_by_status{job="billet", instance="a", status="draining"}
        values: 0x120 1x1500
      - series: billet_nodes_by_status{job="billet", instance="b", status="draining"}
        values: 0x120 1x1500
    alert_rule_test:
      - {alertname: BilletNodesDrainingLong, eval_time: 25h, exp_alerts: []}
      - alertname: BilletNodesDrainingLong
        eval_time: 27h
        exp_alerts:
          - exp_labels: {job: billet, severity: info}
            exp_annotations:
              summary: billet has had nodes draining for a day.
              action: >-
                Run `billet node list`. If such a node still has replicas, make room for them
                elsewhere. If its maintenance is over, run `billet node ready NAME`.

  - name: A pause begins after 70 minutes, and is forgotten
    interval: 1m
    input_series:
      - series: billet_paused{job="billet", instance="a"}
        values: 0x69 1x70
      - series: billet_paused{job="billet", instance="b"}
        values: 0x69 1x70
    alert_rule_test:
      - {alertname: BilletPaused, eval_time: 69m, exp_alerts: []}
      - {alertname: BilletPaused, eval_time: 100m, exp_alerts: []}
      - alertname: BilletPaused
        eval_time: 135m
        exp_alerts:
          - exp_labels: {job: billet, severity: warning}
            exp_annotations:
              summary: Moves and evictions in billet have been paused for an hour.
              action: >-
                Run `billet audit` to see who paused them, and `billet resume` once it is safe.

  - name: Two servers both see cpu go from 60% to 95%, and a resource with no capacity
    interval: 1m
    input_series:
      - series: billet_capacity{job="billet", instance="a", resource="cpu"}
        values: 100x140
      - series: billet_capacity{job="billet", instance="b", resource="cpu"}
        values: 100x140
      - series: billet_used{job="billet", instance="a", resource="cpu"}
        values: 60x69 95x70
      - series: billet_used{job="billet", instance="b", resource="cpu"}
        values: 60x69 95x70
      - series: billet_capacity{job="billet", instance="a", resource="gpu"}
        values: 0x140
      - series: billet_used{job="billet", instance="a", resource="gpu"}
        values: 1x140
    alert_rule_test:
      - {alertname: BilletCapacityLow, eval_time: 69m, exp_alerts: []}
      - alertname: BilletCapacityLow
        eval_time: 135m
        exp_alerts:
          - exp_labels: {job: billet, resource: cpu, severity: info}
            exp_annotations:
              summary: More than 90% of the cpu in billet is allocated.
              action: >-
                Run `billet advise` to see if the fleet would survive a failure, and add nodes.

  - name: Two servers both see a wait pass an hour
    interval: 1m
    input_series:
      - series: billet_oldest_pending_seconds{job="billet", instance="a"}
        values: 0+60x80
      - series: billet_oldest_pending_seconds{job="billet", instance="b"}
        values: 0+60x80
    alert_rule_test:
      - {alertname: BilletWorkloadPendingLong, eval_time: 59m, exp_alerts: []}
      - alertname: BilletWorkloadPendingLong
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: billet, severity: warning}
            exp_annotations:
              summary: A workload in billet has been pending for over an hour.
              action: Run `billet workload list --pending` to see what it waits for.

  - name: Two queues wait, and one of them has its fair share
    interval: 1m
    input_series:
      - series: billet_queue_oldest_wait_seconds{job="billet", instance="a", queue="vision"}
        values: 0+60x60
      - series: billet_queue_oldest_wait_seconds{job="billet", instance="b", queue="vision"}
        values: 0+60x60
      - series: billet_queue_share{job="billet", instance="a", queue="vision"}
        values: 0.1x60
      - series: billet_queue_share{job="billet", instance="b", queue="vision"}
        values: 0.1x60
      - series: billet_queue_fair_share{job="billet", instance="a", queue="vision"}
        values: 0.5x60
      - series: billet_queue_fair_share{job="billet", instance="b", queue="vision"}
        values: 0.5x60
      - series: billet_queue_oldest_wait_seconds{job="billet", instance="a", queue="shop"}
        values: 0+60x60
      - series: billet_queue_share{job="billet", instance="a", queue="shop"}
        values: 0.5x60
      - series: billet_queue_fair_share{job="billet", instance="a", queue="shop"}
        values: 0.5x60
    alert_rule_test:
      - {alertname: BilletQueueStarved, eval_time: 29m, exp_alerts: []}
      - alertname: BilletQueueStarved
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: billet, queue: vision, severity: warning}
            exp_annotations:
              summary: Queue vision is waiting with less than half of its fair share.
              action: >-
                Run `billet queue list`. Raise its limit if it has reached that. If other queues
                hold the room, give it a guarantee.

  - name: A shadow scorer is suspended, and later a live one on one server
    interval: 1m
    input_series:
      - series: billet_scorer_suspended{job="billet", instance="a", role="shadow", policy="default", scorer="load"}
        values: 1x20
      - series: billet_scorer_suspended{job="billet", instance="a", role="live", policy="default", scorer="load"}
        values: 0x9 1x10
      - series: billet_scorer_suspended{job="billet", instance="b", role="live", policy="default", scorer="load"}
        values: 0x20
    alert_rule_test:
      - {alertname: BilletScorerSuspended, eval_time: 9m, exp_alerts: []}
      - alertname: BilletScorerSuspended
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: billet, policy: default, scorer: load, severity: critical}
            exp_annotations:
              summary: Scorer load of policy default is suspended.
              action: >-
                Its on_fault setting now applies to every placement. Run `billet policy list`, and
                `billet policy rollback` if a new version brought the fault.

  - name: A live scorer faults once, and later every minute
    interval: 1m
    input_series:
      - series: billet_scorer_faults_total{job="billet", instance="a", role="shadow", policy="default", scorer="load"}
        values: 0+5x40
      - series: billet_scorer_faults_total{job="billet", instance="a", role="live", policy="default", scorer="load"}
        values: 0x4 1x15 2+1x20
    alert_rule_test:
      - {alertname: BilletScorerFaulting, eval_time: 18m, exp_alerts: []}
      - alertname: BilletScorerFaulting
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: billet, policy: default, scorer: load, severity: warning}
            exp_annotations:
              summary: Scorer load of policy default keeps faulting.
              action: Read the fault in the server's log. Mend the scorer, or raise its limits.

  - name: Two servers both refuse the file of a policy
    interval: 1m
    input_series:
      - series: billet_policy_file_refused{job="billet", instance="a", policy="default"}
        values: 0x9 1x10
      - series: billet_policy_file_refused{job="billet", instance="b", policy="default"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: BilletPolicyFileRefused, eval_time: 9m, exp_alerts: []}
      - alertname: BilletPolicyFileRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: billet, policy: default, severity: warning}
            exp_annotations:
              summary: The file of policy default was refused.
              action: The last good version stays live. Run `billet policy list` for the reason.

  - name: Two servers both refuse the file of queues
    interval: 1m
    input_series:
      - series: billet_queue_file_refused{job="billet", instance="a"}
        values: 0x9 1x10
      - series: billet_queue_file_refused{job="billet", instance="b"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: BilletQueueFileRefused, eval_time: 9m, exp_alerts: []}
      - alertname: BilletQueueFileRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: billet, severity: warning}
            exp_annotations:
              summary: The file of queues of billet was refused.
              action: The queues stay as they were. Read the reason in the server's log.
