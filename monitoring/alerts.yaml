groups:
  - name: sendan
    rules:
      - alert: SendanHasNoLeader
        expr: absent(sendan_leader{shard=""} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Sendan's controllers leads, so no cluster is being healed.
      - alert: SendanShardHasNoLeader
        expr: max by (shard) (max_over_time(sendan_leader{shard!=""}[1h])) unless max by (shard) (sendan_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the shard {{ $labels.shard }} leads, so its clusters are not being healed.
      - alert: SendanProviderNotReady
        expr: max by (provider) (sendan_provider_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The Provider {{ $labels.provider }} is not Ready. Run: sendan get providers"
      - alert: SendanCloudCallsFailing
        expr: >-
          sum by (provider) (rate(sendan_cloud_calls_total{result=~"unavailable|denied|quota"}[10m]))
          / sum by (provider) (rate(sendan_cloud_calls_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the calls to the Provider {{ $labels.provider }} fail.
      - alert: SendanPassesFailing
        expr: >-
          sum by (controller) (rate(sendan_pass_errors_total[10m]))
          / sum by (controller) (rate(sendan_pass_seconds_count[10m])) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the {{ $labels.controller }} controller's passes fail. Its log says why.
      - alert: SendanQueueBacklog
        expr: max by (controller) (sendan_queue_depth) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.controller }} controller is not keeping up.
      - alert: SendanClusterStalled
        expr: max by (tenant, cluster) (sendan_cluster_condition{condition="Stalled"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A cluster needs a person. Run: sendan describe {{ $labels.cluster }} -n {{ $labels.tenant }}"
      - alert: SendanClusterSlow
        expr: max by (tenant, cluster) (sendan_cluster_condition{condition="Reconciling"})
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "A cluster has not settled. Run: sendan describe {{ $labels.cluster }} -n {{ $labels.tenant }}"
      # Renewal begins with a third of the lifetime left.
      - alert: SendanCertificatesNotRenewed
        expr: >-
          max by (tenant, cluster) (
            (sendan_cluster_certificate_expiry_timestamp_seconds - time()) / sendan_cluster_certificate_lifetime_seconds
          ) < 1 / 6
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The certificates of {{ $labels.tenant }}/{{ $labels.cluster }} are overdue for renewal.
      - alert: SendanBackupOverdue
        expr: max by (tenant, cluster) (sendan_cluster_backup_age_seconds / sendan_cluster_backup_interval_seconds) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }}/{{ $labels.cluster }} has missed a scheduled backup."
      - alert: SendanChangesNotSaved
        expr: max by (tenant, cluster) (sendan_cluster_restore_point_age_seconds) > 60
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: >-
            Losing etcd now would lose {{ $value | humanizeDuration }} of writes.
            Run: sendan describe {{ $labels.cluster }} -n {{ $labels.tenant }}
      - alert: SendanBackupDamaged
        expr: max by (tenant, cluster) (sendan_cluster_backups_damaged) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A stored backup is damaged or gone. Run: sendan describe {{ $labels.cluster }} -n {{ $labels.tenant }}"
      - alert: SendanVolumesNotBackedUp
        expr: max by (tenant, cluster) (sendan_cluster_volume_backup_failing) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The newest backup lacks volumes. Run: sendan describe {{ $labels.cluster }} -n {{ $labels.tenant }}"
      - alert: SendanClusterNotBackedUp
        expr: max by (tenant, cluster) (sendan_cluster_has_backup_store) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The Provider of {{ $labels.tenant }}/{{ $labels.cluster }} has no store. Set its spec.backups."
      - alert: SendanManagerNotBackedUp
        expr: max by (provider) (sendan_manager_backup_age_seconds) > 2 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.provider }} has no recent backup of the manager. Run: sendan get providers"
      - alert: SendanRecoveryKeyNotCollected
        expr: max(sendan_recovery_key_uncollected) > 0
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "Only the manager has the key to its own backups. Run: sendan manager recovery-key FILE"
