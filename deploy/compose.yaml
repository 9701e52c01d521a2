# botfleet on SQLite. See docs/reference/deployment.md.
name: botfleet

services:
  botfleet:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    init: true
    ports:
      - "127.0.0.1:8750:8750" # the console
      - "127.0.0.1:8751:8751" # webhooks, for a reverse proxy on the host
    volumes:
      - home:/var/lib/botfleet
      - projects:/srv/botfleet
    read_only: true
    tmpfs:
      - /tmp:exec
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    pids_limit: 4096

volumes:
  home:
  projects:
