# The API, workers and PostgreSQL on one machine. docs/deployment.md explains it.
name: bellwright

x-bellwright: &bellwright
  build: .
  restart: unless-stopped
  stop_grace_period: 45s
  depends_on:
    database:
      condition: service_healthy

# The password is passed separately from the URL, so it needs no escaping. The connection stays on this machine, without TLS.
x-environment: &environment
  BELLWRIGHT_DATABASE_URL: postgresql://bellwright@database/bellwright?sslmode=disable
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?put a password of your own in .env}

services:
  api:
    <<: *bellwright
    environment:
      <<: *environment
      BELLWRIGHT_API_KEYS: ${BELLWRIGHT_API_KEYS:-}
      # Without keys the server checks the Host header, and other containers reach it by its service name.
      BELLWRIGHT_ALLOWED_HOSTS: api,${BELLWRIGHT_ALLOWED_HOSTS:-}
      BELLWRIGHT_RUN_JOBS: "false"
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *bellwright
    entrypoint: [bellwright, worker]
    environment: *environment
    healthcheck:
      disable: true # the image's health check uses HTTP, which a worker does not serve
    deploy:
      replicas: 2

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bellwright
      POSTGRES_PASSWORD: *password
    volumes:
      - jobs:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bellwright]
      interval: 2s
      retries: 30

volumes:
  jobs:
