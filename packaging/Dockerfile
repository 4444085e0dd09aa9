# From the repository's root: docker build -f packaging/Dockerfile -t canal .

# This image has the C compiler, make, pkg-config and OpenSSL headers that the build needs.
FROM rust:1.95-bookworm AS build
ARG BROKERS=kafka,pulsar,rabbitmq,rocketmq
ARG TARGETS=clickhouse,elasticsearch,http,mysql,postgres,redis
WORKDIR /src
COPY . .
RUN cargo install --locked --path deployer --root /out --no-default-features --features "$BROKERS $TARGETS"

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/canal --shell /usr/sbin/nologin canal \
    && install --directory --owner canal --group canal /var/lib/canal /var/log/canal
COPY --from=build /out/bin/canal /usr/local/bin/canal
COPY LICENSE /usr/share/doc/canal/LICENSE
COPY packaging/canal.toml /etc/canal/canal.toml
COPY conf/example/instance.toml /etc/canal/example/instance.toml

ENV CANAL_CONF=/etc/canal
USER 10001:10001
WORKDIR /var/lib/canal
VOLUME /var/lib/canal
EXPOSE 11111 11112
ENTRYPOINT ["canal"]
CMD ["run"]
