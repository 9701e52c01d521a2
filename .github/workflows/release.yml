# Builds the binaries for a tag, and attaches them to a draft release with their checksums.
# Started by hand, it only builds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # A Linux binary needs the glibc that it was built with, or a later one, hence the older Ubuntu.
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
      - run: cargo build --profile dist --locked --target "$TARGET"
      - name: Check that the tag names this version
        if: github.event_name == 'push'
        run: test "$("target/$TARGET/dist/botfleet" --version)" = "botfleet ${GITHUB_REF_NAME#v}"
      - name: Pack
        run: |
          mkdir "botfleet-$TARGET"
          cp "target/$TARGET/dist/botfleet" LICENSE README.md CHANGELOG.md "botfleet-$TARGET"
          tar -czf "botfleet-$TARGET.tar.gz" "botfleet-$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: botfleet-${{ matrix.target }}.tar.gz
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum botfleet-*.tar.gz >SHA256SUMS
      - name: Create a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: >
          gh release create "$GITHUB_REF_NAME" botfleet-*.tar.gz SHA256SUMS
          --draft --verify-tag --title "$GITHUB_REF_NAME"
          --notes "CHANGELOG.md has the steps for an upgrade."
