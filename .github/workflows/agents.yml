# Agents release weekly. This finds out what a new release breaks before a user does.
name: Newest agents

on:
  schedule:
    - cron: "17 5 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: rustup update stable && rustup default stable
      - run: scripts/test-agents --newest
