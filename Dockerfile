# The image of a release. Its build context is target/distrib, with the Linux archives from `scripts/release`.
ARG ALPINE=alpine:3.23

FROM --platform=$BUILDPLATFORM $ALPINE AS tools
ARG TARGETARCH
ARG HELM=v4.2.0
ARG KUSTOMIZE=v5.8.1
SHELL ["/bin/ash", "-e", "-o", "pipefail", "-c"]
WORKDIR /downloads
RUN apk add --no-cache curl tar
RUN archive="helm-$HELM-linux-$TARGETARCH.tar.gz"; \
    curl -fsSLO "https://get.helm.sh/$archive"; \
    curl -fsSL "https://get.helm.sh/$archive.sha256sum" | sha256sum -c -; \
    tar -xzf "$archive" -C /usr/local/bin --strip-components=1 "linux-$TARGETARCH/helm"
RUN release="https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2F$KUSTOMIZE"; \
    archive="kustomize_${KUSTOMIZE}_linux_$TARGETARCH.tar.gz"; \
    curl -fsSLO "$release/$archive"; \
    curl -fsSL "$release/checksums.txt" | grep -F "$archive" | sha256sum -c -; \
    tar -xzf "$archive" -C /usr/local/bin kustomize
COPY aicr-*-linux-musl.tar.gz ./
RUN case $TARGETARCH in arm64) name=aicr-aarch64-unknown-linux-musl ;; *) name=aicr-x86_64-unknown-linux-musl ;; esac; \
    tar -xzf "$name.tar.gz" -C /usr/local/bin --strip-components=1 "$name/aicr"

FROM $ALPINE
# The CI templates need curl and jq.
RUN apk add --no-cache ca-certificates curl git jq openssh-client
COPY --from=tools /usr/local/bin/ /usr/local/bin/
# Any user can write to this home folder, so `docker run --user` works.
ENV HOME=/tmp
USER 65534
WORKDIR /work
CMD ["aicr", "--help"]
