# Scrape the bot's /metrics as job "drainbot". These alerts must go to a pager, not to the bot.
groups:
  - name: watch-the-bot
    rules:
      - alert: DrainbotSilent
        expr: absent(up{job="drainbot"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "drainbot does not answer, so faulty nodes get no cards"}
      - alert: DrainbotCannotPost
        expr: drainbot_outbox_age_seconds > 600
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "drainbot has had a message undelivered for over 10 minutes"}
      - alert: DrainbotCannotReadCluster
        expr: time() - drainbot_cluster_read_timestamp_seconds > 600
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "drainbot has not read cluster {{ $labels.cluster }} for 10 minutes"}
