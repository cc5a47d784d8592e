# From the repository's root: docker build -f deploy/Dockerfile -t weft .

FROM debian:bookworm-slim AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates make python3 python3-pip \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN make install PREFIX=/opt/weft

FROM debian:bookworm-slim
# Open MPI and SSH serve only runs on several machines.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates openmpi-bin openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --create-home --uid 1000 --password '*' weft \
    && install -d -o weft /work
COPY --from=build /opt/weft /opt/weft
RUN ln -s /opt/weft/bin/weft /usr/local/bin/weft
USER 1000
ENV XDG_CACHE_HOME=/work/.cache
WORKDIR /work
ENTRYPOINT ["weft"]
