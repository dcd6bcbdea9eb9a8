# A release build for your project. Copy it to .github/workflows/release.yml.
# It expects a requirements.txt that pins paritygate and your model's packages, and a DVC remote.
name: release
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  release:
    runs-on: ubuntu-latest
    # Add your DVC remote's credentials here under `env`. Converters do not inherit them.
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Keep RKNN's environment
        uses: actions/cache@v4
        with:
          path: ~/.cache/paritygate
          key: paritygate-${{ runner.os }}-${{ hashFiles('requirements.txt') }}
      - run: pip install -r requirements.txt
      - run: dvc pull --allow-missing
      - run: paritygate build
      - name: Verify every release
        run: for release in artifacts/*/release; do paritygate verify "$release" --current; done
      - if: github.event_name == 'push'
        run: dvc push
      - name: Show the verdicts
        if: always() && hashFiles('artifacts/summary.md') != ''
        run: cat artifacts/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: |
            artifacts/report.html
            artifacts/junit.xml
            artifacts/_logs
            artifacts/_diagnosis
      - uses: actions/upload-artifact@v4
        with:
          name: releases
          path: artifacts/*/release
