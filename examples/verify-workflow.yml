# A GitHub Actions workflow that verifies a served checkpoint and publishes the JUnit report.
# Copy it to .github/workflows/, and set the repository variable MODEL_DIR. The runner must see
# that folder, and have ft-verify on its PATH (see docs/install.md).
name: Verify the checkpoint

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read
  checks: write

jobs:
  verify:
    runs-on: [self-hosted, linux]
    env:
      MODEL_DIR: ${{ vars.MODEL_DIR }}
    steps:
      - name: Verify
        # A self-hosted runner keeps its workspace, and with it the last run's report.
        run: |
          rm -f ft-verify.xml
          ft-verify "$MODEL_DIR" --strict --junit ft-verify.xml

      - name: Publish the report
        if: ${{ !cancelled() }}
        uses: mikepenz/action-junit-report@v5
        with:
          report_paths: ft-verify.xml

      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ft-verify
          path: ft-verify.xml
