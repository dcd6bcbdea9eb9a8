# A release build for your project. Copy it to .github/workflows/release.yml.
# It expects a requirements.txt that pins paritygate and your model's packages, and a DVC remote.
name: release
on:
  pull_request:
  push:
    branches: [main]
concurrency: release-${{ github.ref }}
jobs:
  release:
    runs-on: ubuntu-latest
    permissions:
      contents: write  # to commit dvc.lock
    # Add your DVC remote's credentials here under `env`. Converters do not inherit them.
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - name: Keep RKNN's environment
        uses: actions/cache@v5
        with:
          path: ~/.cache/paritygate
          key: paritygate-${{ runner.os }}-${{ hashFiles('requirements.txt') }}
      - run: pip install -r requirements.txt
      - run: dvc pull --allow-missing
      - name: Keep the releases that this run replaces
        run: for release in artifacts/*/release; do [ ! -f "$release/manifest.json" ] || cp -rL --parents "$release" "$RUNNER_TEMP"; done
      - run: paritygate build
      - name: Verify every release
        run: for release in artifacts/*/release; do paritygate verify "$release" --current; done
      - name: Compare each with the last
        # A pull request fails on a regression or a breaking change. Once that is merged all the same, it is published.
        continue-on-error: ${{ github.event_name == 'push' }}
        run: |
          status=0
          for release in artifacts/*/release; do
            [ ! -d "$RUNNER_TEMP/$release" ] || paritygate diff "$RUNNER_TEMP/$release" "$release" --markdown >> "$GITHUB_STEP_SUMMARY" || status=1
          done
          exit $status
      - name: Publish the releases
        if: github.event_name == 'push'
        # Only dvc.lock says which of the pushed files are the release. A push with this job's token starts no new run.
        run: |
          dvc push
          git add -- '*dvc.lock'
          git diff --cached --quiet && exit
          git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com commit -m "Record the release"
          git push
      - name: Show the verdicts
        if: always() && hashFiles('artifacts/summary.md') != ''
        run: cat artifacts/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: report
          path: |
            artifacts/report.html
            artifacts/junit.xml
            artifacts/_logs
            artifacts/_diagnosis
      - uses: actions/upload-artifact@v6
        with:
          name: releases
          path: artifacts/*/release
