# Scrapes every worker of deploy/kubernetes, ready or not.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: turnstream
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/turnstream/TURNSTREAM_HTTP_TOKEN
    dns_sd_configs:
      - names: [turnstream-workers.turnstream.svc.cluster.local]
        type: A
        port: 8642
