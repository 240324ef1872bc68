name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    # The checks install Debian's packages. Some tests need namespaces and ptrace, and wardens need an init that reaps.
    container:
      image: rust:1-bookworm
      options: --init --privileged
    timeout-minutes: 40
    steps:
      # The upgrade starts from the latest release's commit.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      # Isolated tests of an ordinary user. The container is privileged and we are root, so this needs no sudo.
      - run: sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - run: .ci/compat
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: linux-failures
          path: target/harness

  macos:
    runs-on: macos-latest
    timeout-minutes: 40
    env:
      INSTA_UPDATE: "no"
      # macOS cannot isolate a test.
      HARNESS_SKIP_MISSING: "1"
    steps:
      - uses: actions/checkout@v5
      - run: cargo clippy --workspace --all-targets -- -D warnings
      # The tests in `exact` need Linux.
      - run: cargo test --workspace --no-fail-fast -- --skip 'exact::' --skip 'trials::'
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: macos-failures
          path: target/harness
