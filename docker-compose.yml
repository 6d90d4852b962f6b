# The service on http://localhost:8000, its dashboard on :3000 and Prometheus on :9090. See docs/deploy.md.
name: caveat

x-contained: &contained
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # Rotates, which the default driver does not.

services:
  caveat:
    <<: *contained
    build:
      context: .
      target: serve
    image: caveat:0.1.0
    pull_policy: build # No image is published, and an old build must not hide a change.
    ports: ["${CAVEAT_PUBLISH:-127.0.0.1:8000}:8000"]
    environment:
      CAVEAT_API_KEY: # Passed on if set.
    volumes: ["${CAVEAT_BUNDLES:-./bundles}:/bundles:ro"]
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 40s # Longer than a request's deadline, so that every accepted one finishes.

  prometheus:
    <<: *contained
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *contained
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # There is no account, and so no password: whoever reaches the port can look, and nobody can edit.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/caveat.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  prometheus:
