# docs/deployment.md says how to use each profile. No password has a default: put them in .env.

x-herdsight: &herdsight
  build: { context: ., dockerfile: docker/Dockerfile, target: cpu }
  image: herdsight:cpu
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  shm_size: 2g # a bound, not a reserve: training passes its batches through it, and Ray its frames
  environment:
    TZ: ${TZ:-UTC}
    HERDSIGHT_API_KEY: ${HERDSIGHT_API_KEY:-}
    HERDSIGHT_DATABASE: ${HERDSIGHT_DATABASE:-}
    HERDSIGHT_STORAGE: ${HERDSIGHT_STORAGE:-}
    HERDSIGHT_RUN_CAMERAS: ${HERDSIGHT_RUN_CAMERAS:-}
  volumes: ["data:/data", "cache:/cache", "shared:/shared"]
  logging: &logging
    driver: local

services:
  herdsight:
    <<: *herdsight
    ports: ["${LISTEN:-127.0.0.1}:8000:8000"]

  herdsight-gpu:
    <<: *herdsight
    profiles: [gpu]
    build: { context: ., dockerfile: docker/Dockerfile, target: gpu }
    image: herdsight:gpu
    ports: ["${LISTEN:-127.0.0.1}:8000:8000"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  postgres:
    profiles: [postgres, workers]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: herdsight
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # the image will not start without one
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -U, herdsight]
    logging: *logging

  mosquitto:
    profiles: [mqtt]
    image: eclipse-mosquitto:2
    restart: unless-stopped
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:-}
    command: [sh, /start.sh]
    volumes: ["./docker/mosquitto.sh:/start.sh:ro", "mosquitto:/mosquitto/data"]
    ports: ["${LISTEN:-127.0.0.1}:1883:1883"]
    logging: *logging

  # Ray's ports are not published, so only this project's network reaches them.
  first-worker:
    <<: *herdsight
    profiles: [workers]
    entrypoint: [sh, -c, 'exec herdsight worker --listen "$$(hostname -i)"']
    healthcheck: { disable: true }
    depends_on: [postgres]

  worker:
    <<: *herdsight
    profiles: [workers]
    entrypoint: [sh, -c, 'exec herdsight worker --listen "$$(hostname -i)" --join first-worker:6379']
    healthcheck: { disable: true }
    depends_on: [first-worker]

volumes:
  data:
  cache:
  shared:
  postgres:
  mosquitto:
