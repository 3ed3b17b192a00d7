name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    # The tests install Debian's servers, as root. The oldest Rust that is supported is the one tested.
    container:
      image: rust:1.95-bookworm
      # Reaps the children of the servers that tests kill.
      options: --init
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install what the image lacks
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends python3-venv
          rustup component add clippy rustfmt
          rustup target add wasm32-wasip2
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
