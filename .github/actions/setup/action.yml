name: Set up rlparity
description: Installs rlparity with a CPU build of torch, and restores the cache of upstreams.

inputs:
  cache:
    description: The name of the cache, or nothing for a job that runs no upstream.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - id: install
      shell: bash
      run: |
        pip install uv
        uv pip install --system --torch-backend cpu torch==2.13.0 .
        echo "week=$(date +%G-%V)" >> "$GITHUB_OUTPUT"
    - uses: actions/cache@v5
      if: inputs.cache != ''
      with:
        path: ~/.cache/rlparity
        key: ${{ inputs.cache }}-${{ hashFiles('adapters/*/upstream.toml', 'adapters/*/pin.lock') }}-${{ steps.install.outputs.week }}
        restore-keys: pins-${{ hashFiles('adapters/*/upstream.toml', 'adapters/*/pin.lock') }}
