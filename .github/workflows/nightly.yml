name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        versions: [pins, latest]
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
        with:
          cache: ${{ matrix.versions }}
      # The run's id is a fresh seed that all shards share. The merged report gives the verdict.
      - name: Check
        run: >
          rlparity check --config .ci/nightly.toml --seed "$GITHUB_RUN_ID" --budget 2400 --exit-zero
          --shard ${{ matrix.shard }}/2 --json shards/${{ matrix.shard }}.json
          ${{ matrix.versions == 'latest' && '--latest' || '' }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.versions }}-${{ matrix.shard }}
          path: shards

  report:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        versions: [pins, latest]
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-${{ matrix.versions }}-*
          path: shards
          merge-multiple: true
      - name: Merge the shards
        run: rlparity report shards/*.json --out reports/nightly
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: cat reports/nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report-${{ matrix.versions }}
          path: reports/nightly
