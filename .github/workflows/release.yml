# Builds every package for a tag, and attaches them to a draft release. Publishing is done by hand.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        include:
          - system: ubuntu-latest
            targets: x86_64-unknown-linux-musl aarch64-unknown-linux-musl x86_64-pc-windows-gnu
          - system: macos-latest
            targets: aarch64-apple-darwin x86_64-apple-darwin
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup update stable && rustup default stable
      - run: rustup target add ${{ matrix.targets }}
      - run: scripts/package ${{ matrix.targets }}
      - if: runner.os == 'Linux'
        run: scripts/test-install --all
      - if: runner.os == 'macOS'
        run: target/aarch64-apple-darwin/release/backturn demo
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ runner.os }}
          path: target/packages

  draft:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: packages
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" packages/*
        env:
          GH_TOKEN: ${{ github.token }}
