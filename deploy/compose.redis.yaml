# botfleet on Redis. It needs REDIS_PASSWORD in deploy/.env, and this in fleet.toml. See docs/reference/deployment.md.
#
#   [store]
#   url = "${REDIS_URL}"
name: botfleet

services:
  botfleet:
    extends:
      file: compose.yaml
      service: botfleet
    environment:
      REDIS_URL: "redis://:${REDIS_PASSWORD:?set it in deploy/.env, to letters and digits}@redis:6379"
    networks: [default, store]
    depends_on:
      redis:
        condition: service_healthy

  redis:
    image: redis:7.2-bookworm
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD:?set it in deploy/.env, to letters and digits}"
    # The settings come on standard input, which keeps the password out of the list of processes.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass "$$REDISCLI_AUTH"
        appendonly yes
        appendfsync always
        maxmemory-policy noeviction
        END
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      retries: 12
    networks: [store]
    volumes:
      - redis:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  store:
    internal: true

volumes:
  home:
  projects:
  redis:
