name: Hosts

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    # Debian 12 has the GNU ld whose layout the tests expect.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: make test
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: linux-and-windows
          path: target/dist/*

  native:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy
      - run: cargo clippy --locked --bins --test host -- -D warnings
      - run: cargo test --locked --test host
      - if: runner.os == 'macOS'
        run: scripts/dist-hosts target aarch64-apple-darwin x86_64-apple-darwin
      - if: runner.os == 'macOS'
        uses: actions/upload-artifact@v4
        with:
          name: macos
          path: target/dist/*

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [linux, native]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: archives
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" archives/* --repo "$GITHUB_REPOSITORY" --draft --verify-tag
        env:
          GH_TOKEN: ${{ github.token }}
