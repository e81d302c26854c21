# A runtime with Prometheus and, under `--profile opcua`, a bridge. docs/deploy.md has the steps.
name: softsensor

x-confined: &confined
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # which rotates

services:
  runtime:
    <<: *confined
    image: softsensor:0.1.0
    build: {context: ../.., dockerfile: deploy/container/Dockerfile}
    volumes:
      - ./runtime:/etc/softsensor:ro
      - state:/var/lib/softsensor
      - cache:/var/cache/softsensor
    # These three admit only listed keys. Leave out 127.0.0.1 to let other machines reach them.
    ports: ["127.0.0.1:5550-5552:5550-5552"]
    stop_grace_period: 2m
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:8551"); c.request("GET", "/livez"); exit(c.getresponse().status != 200)
      interval: 15s
      timeout: 10s
      start_period: 10m

  opcua:
    <<: *confined
    profiles: [opcua]
    image: softsensor:0.1.0
    command: [bridge, opcua, /etc/softsensor/opcua.toml, --state, /var/lib/softsensor/opcua]
    depends_on: [runtime]
    volumes:
      - ./opcua:/etc/softsensor:ro
      - opcua-state:/var/lib/softsensor

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yml:/etc/alerts.yml:ro
      - metrics:/prometheus
    ports: ["127.0.0.1:9090:9090"]  # it has no login

volumes:
  state:
  cache:
  opcua-state:
  metrics:
