# The service on http://localhost:8000, its dashboard on :3000 and Prometheus on :9090, with a record in PostgreSQL
# and a repairer for your own bundles. See docs/guides/deploy.md.
name: caveat

x-contained: &contained
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # Rotates, which the default driver does not.

x-built: &built
  build:
    context: .
    target: serve
  pull_policy: build # No image is published, and an old build must not hide a change.
  read_only: true
  tmpfs: [/tmp]
  depends_on: # It also stops last, so that the service can write what it still holds.
    postgres:
      condition: service_healthy

x-record: &record postgresql://caveat@/caveat?host=/run/postgresql

services:
  caveat:
    <<: [*contained, *built]
    image: caveat:0.1.0
    ports: ["${CAVEAT_PUBLISH:-127.0.0.1:8000}:8000"]
    environment:
      CAVEAT_RECORD: *record
      # With no key, other host names than local ones are refused: the container cannot see that its port is local.
      CAVEAT_ALLOWED_HOSTS: ${CAVEAT_ALLOWED_HOSTS:-localhost}
      # Passed on if set.
      CAVEAT_WORKERS: # By default, one for each core that the container may use.
      CAVEAT_API_KEY:
      CAVEAT_KEYS_FILE:
      CAVEAT_CORS_ORIGINS:
      CAVEAT_AUDIT_SHARE:
      CAVEAT_KEEP_DAYS:
      CAVEAT_KEEP_LABELLED_DAYS:
      CAVEAT_KEEP_INPUTS:
      CAVEAT_KEEP_ANSWERS:
    volumes: ["${CAVEAT_BUNDLES:-./bundles}:/bundles:ro", "socket:/run/postgresql"]
    stop_grace_period: 45s # A request's deadline, so that every accepted one finishes, and the record's last write.

  repairer:
    <<: [*contained, *built]
    image: caveat-repairer:0.1.0 # The same build. Two services cannot build one name at once.
    # It becomes the owner of the bundles' folder, so that it may write there and what it writes stays yours.
    user: "0"
    cap_add: [SETUID, SETGID]
    entrypoint:
      - sh
      - -c
      - exec setpriv --reuid "$$(stat -c %u .)" --regid "$$(stat -c %g .)" --clear-groups "$$0" "$$@"
      - caveat
    command: [repair, ., --watch]
    working_dir: /bundles
    environment:
      CAVEAT_RECORD: *record
      HOME: /tmp
    volumes: ["${CAVEAT_BUNDLES:-./bundles}:/bundles", "socket:/run/postgresql"]
    network_mode: none
    healthcheck:
      disable: true # The image's own asks the service's port.

  postgres:
    <<: *contained
    image: postgres:17.8-trixie
    user: postgres
    # With no network it needs no password: only a container that mounts its socket can reach it.
    network_mode: none
    environment:
      POSTGRES_USER: caveat
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes: ["record:/var/lib/postgresql/data", "socket:/var/run/postgresql"]
    healthcheck:
      # By TCP, which the server that sets up a new database does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=caveat]
      interval: 5s
      start_period: 60s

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
  record:
  socket:
