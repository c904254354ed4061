name: upgrade

on:
  pull_request:
    paths:
      - adapters/*/upstream.toml

permissions:
  contents: read

jobs:
  upgrade:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
      - uses: ./.github/actions/setup
        with:
          cache: upgrade
      - name: Compare each pin that moved
        run: |
          .ci/moved-pins HEAD^ > moved.txt
          status=0
          while read -r name old new; do
            rlparity upgrade "$name" "$old" "$new" --config .ci/nightly.toml \
              --out "reports/upgrade/$name" || status=$?
          done < moved.txt
          exit "$status"
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          shopt -s nullglob
          cat /dev/null reports/upgrade/*/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: upgrade
          path: reports/upgrade
          if-no-files-found: ignore
