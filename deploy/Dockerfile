# From the root of a clone: docker build --file deploy/Dockerfile --tag REPOSITORY:0.1.0 .

FROM rust:1.95-bookworm AS build
# The Python interpreter is built with tools from a virtual environment.
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
WORKDIR /source
COPY . .
RUN scripts/release \
    && mkdir /release \
    && tar --extract --file dist/skillcell-*.tar.gz --directory /release --strip-components 1 \
    && chmod a+r /release/python.wasm

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/skillcell --shell /usr/sbin/nologin skillcell \
    && install --directory --owner skillcell --group skillcell /var/lib/skillcell
# The binary looks for the interpreter beside itself.
COPY --from=build /release/skillcell /release/python.wasm /release/LICENSE /opt/skillcell/
ENV PATH=/opt/skillcell:$PATH SKILLCELL_HOME=/var/lib/skillcell
# Kubernetes can tell that a user is not root only from a number.
USER 10001:10001
EXPOSE 7700
ENTRYPOINT ["skillcell"]
CMD ["serve", "--listen", "0.0.0.0:7700"]
