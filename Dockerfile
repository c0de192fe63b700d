# docker build -t podtask-operator .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package kube-tasks-cli --bin podtask-operator

FROM debian:bookworm-slim
COPY --from=build /source/target/release/podtask-operator /usr/local/bin/
USER 65532
ENTRYPOINT ["podtask-operator"]
