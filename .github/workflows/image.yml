# Pushes the container image for x86-64 and Arm to GitHub's registry when a release is published.
name: Image

on:
  release:
    types: [published]

permissions:
  contents: read
  packages: write

env:
  REPOSITORY: ${{ github.repository }}
  TAG: ${{ github.event.release.tag_name }}

jobs:
  # Each architecture is built on its own kind of machine, since emulation makes the build very slow.
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build, try and push
        env:
          ARCH: ${{ matrix.arch }}
          TOKEN: ${{ github.token }}
        run: |
          # An image's name must be in lower case.
          image="ghcr.io/${REPOSITORY,,}:${TAG#v}-$ARCH"
          docker build -f deploy/Dockerfile -t "$image" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$REPOSITORY" .
          docker run --rm "$image" --version
          docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$image"

  combine:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      packages: write
    steps:
      - name: Give both architectures one name
        env:
          IS_PRERELEASE: ${{ github.event.release.prerelease }}
          TOKEN: ${{ github.token }}
        run: |
          name="ghcr.io/${REPOSITORY,,}"
          image="$name:${TAG#v}"
          tags=(--tag "$image")
          if [[ "$IS_PRERELEASE" != true ]]; then
            tags+=(--tag "$name:latest")
          fi
          docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create "${tags[@]}" "$image-amd64" "$image-arm64"
