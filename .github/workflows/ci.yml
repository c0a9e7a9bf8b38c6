name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    # The tests read models that are not in the repository, and fail in CI without them. So the
    # variable RUNNER names a machine that has them, and TEST_DATA their folder there.
    runs-on: ${{ vars.RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 45
    container:
      image: python:3.11-bookworm
      volumes:
        - ${{ vars.TEST_DATA || '/opt/qdialect-test-data' }}:/test-data:ro
    env:
      QDIALECT_TEST_DATA: /test-data
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
