# From the repository's root: docker build -f deploy/Dockerfile -t botfleet .
FROM rust:1.95-bookworm AS build
WORKDIR /source
# The binary embeds profiles/, cards/, playbooks/, console/ and deploy/fleet.toml, so src/ alone is not enough.
COPY . .
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /srv/botfleet botfleet \
    && install -d -o botfleet -g botfleet -m 0700 /var/lib/botfleet
COPY --from=build /source/target/dist/botfleet /usr/local/bin/botfleet
USER 10001:10001
WORKDIR /srv/botfleet
# Publish the console on the host's loopback only: -p 127.0.0.1:8750:8750
ENV BOTFLEET_HOME=/var/lib/botfleet BOTFLEET_LISTEN=0.0.0.0:8750 LANG=C.UTF-8
VOLUME /var/lib/botfleet
EXPOSE 8750 8751
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8750/healthz"]
ENTRYPOINT ["botfleet"]
CMD ["run"]
