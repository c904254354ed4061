# Written by `rlparity init`. It needs the repository variable RLPARITY_REQUIREMENT:
# where to install rlparity from, such as git+https://HOST/PATH@COMMIT.
name: rlparity

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
  pull_request:
    paths:
      - "**.lock"
      - "**.toml"
      - "**requirements*"
      - "**requirements/**"
      - "**constraints*.txt"
      - "**setup.py"
      - "**setup.cfg"
      - "**Pipfile"
      - "**Dockerfile*"
      - .gitmodules
      - "**.sh"
      - "**.slurm"
      - "**.y*ml"
      # Add the folder of any submodule or copy of a framework here.

permissions:
  contents: read

env:
  RLPARITY_CACHE: ${{ github.workspace }}/.rlparity-cache
  RLPARITY_REQUIREMENT: ${{ vars.RLPARITY_REQUIREMENT }}

jobs:
  rlparity:
    name: ${{ matrix.run }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        run: ${{ fromJSON(github.event_name == 'pull_request' && '["upgrade"]' || '["pins", "latest"]') }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install rlparity
        working-directory: ${{ runner.temp }}  # Outside the project, whose [tool.uv] would apply.
        run: |
          pip install uv
          uv pip install --no-config --system --torch-backend cpu "${RLPARITY_REQUIREMENT:?set this repository variable}"
      - name: Name the cache for the week
        id: week
        run: echo "number=$(date +%G-%V)" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v5
        with:
          path: .rlparity-cache
          key: rlparity-${{ matrix.run }}-${{ hashFiles('*.lock', 'pyproject.toml', '*requirements*.txt', 'requirements/*.txt') }}-${{ steps.week.outputs.number }}
          restore-keys: rlparity-pins-

      - name: Check the pins
        if: matrix.run == 'pins'
        run: rlparity check --cases 400 --budget 1800 --out reports/rlparity/pins
      - name: Check the newest releases
        if: matrix.run == 'latest'
        run: rlparity check --latest --cases 400 --budget 1800 --out reports/rlparity/latest

      - uses: actions/checkout@v6
        if: matrix.run == 'upgrade'
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: .rlparity-base
          submodules: recursive
      - name: Compare each pin that moved
        if: matrix.run == 'upgrade'
        run: |
          rlparity pins --against .rlparity-base > moved.txt
          status=0
          while read -r name old new; do
            rlparity upgrade "$name" "$old" "$new" --out "reports/rlparity/$name" </dev/null || status=$?
          done < moved.txt
          exit "$status"

      - name: Check the project's own runs
        if: ${{ !cancelled() && matrix.run != 'latest' }}
        run: |
          if grep -qsE '^\s*(runs|config|overrides)\s*=' rlparity.toml; then
            rlparity preflight --out reports/rlparity/preflight
          fi

      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          shopt -s nullglob
          cat /dev/null reports/rlparity/*/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: rlparity-${{ matrix.run }}
          path: reports/rlparity
          if-no-files-found: ignore
