name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.head_ref || github.sha }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  # One job, since every job of a matrix would first have to build graph itself.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false

      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal

      - name: Allow user namespaces, which some tests need
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: |
            ~/.cache/graph
            ~/.cargo/registry/index
            ~/.cargo/registry/cache
            target/release
          key: graph-${{ runner.os }}-${{ github.sha }}-${{ github.run_attempt }}
          restore-keys: graph-${{ runner.os }}-

      - name: Choose what the change can reach
        id: affected
        if: github.event_name == 'pull_request'
        run: ./x affected --since "origin/$GITHUB_BASE_REF" --format github

      - name: Test what it can reach
        if: github.event_name == 'pull_request' && steps.affected.outputs.skip_all == 'false'
        run: ./x test -k --since "origin/$GITHUB_BASE_REF" //...

      - name: Test everything
        if: github.event_name == 'push'
        run: ./x test -k //...

      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: |
            ~/.cache/graph
            ~/.cargo/registry/index
            ~/.cargo/registry/cache
            target/release
          key: ${{ steps.cache.outputs.cache-primary-key }}
