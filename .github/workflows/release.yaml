name: release
on:
  push:
    tags: ["v*"]
permissions: {}
env:
  RUSTUP_TOOLCHAIN: 1.95.0
  REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
jobs:
  test:
    permissions:
      contents: read
    uses: ./.github/workflows/ci.yaml
  build:
    needs: test
    permissions:
      contents: read
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15, target: x86_64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
      - &install
        name: Install Rust and cargo-dist
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal ${TARGET:+--target "$TARGET"}
          cargo install --locked cargo-dist --version "$(sed -n 's/^cargo-dist-version = "\(.*\)"/\1/p' dist-workspace.toml)"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: scripts/release "$REPOSITORY" "$GITHUB_REF_NAME" "$TARGET"
      - name: Check that the binary writes the example's output
        if: matrix.target != 'x86_64-apple-darwin'
        run: '"target/$TARGET/dist/aicr" compile --check'
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            target/distrib/*.tar.gz*
            target/distrib/*-dist-manifest.json
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      attestations: write
      contents: write
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@v6
      - *install
      - uses: actions/download-artifact@v8
        with:
          path: target/distrib
          merge-multiple: true
      - run: scripts/release "$REPOSITORY" "$GITHUB_REF_NAME" installer
      - uses: actions/attest@v4
        with:
          subject-path: |
            target/distrib/*.tar.gz
            target/distrib/aicr-installer.sh
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: target/distrib
          file: Dockerfile
          platforms: linux/amd64,linux/arm64
          push: true
          tags: ${{ env.IMAGE }}:${{ github.ref_name }}
      - uses: actions/attest@v4
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk -v heading="## ${GITHUB_REF_NAME#v}" '/^## / { show = $0 == heading; next } show' CHANGELOG.md > "$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" --notes-file "$RUNNER_TEMP/notes.md" \
            target/distrib/{*.tar.gz,*.tar.gz.sha256,sha256.sum,aicr-installer.sh}
