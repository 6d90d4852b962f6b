apiVersion: 1
providers:
  - name: Caveat
    type: file
    options:
      path: /etc/grafana/dashboards
