# Builds the packages and the image for a version tag, and keeps them as artifacts of the run. It publishes nothing.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          check-latest: true
      - run: sudo apt-get update && sudo apt-get install -y rpm
      - run: npm ci --ignore-scripts
      # setup-node installs the build from nodejs.org, which the packages then hold.
      - run: BROKERSCOPE_NODE_DIR="$(dirname "$(dirname "$(command -v node)")")" npm run package
      - run: |
          image="brokerscope:$(node -p 'require("./package.json").version')"
          docker build --tag "$image" .
          docker save "$image" | gzip >release/brokerscope-image.tar.gz
          cd release && sha256sum brokerscope-image.tar.gz >>SHA256SUMS && rm -r brokerscope
      - uses: actions/upload-artifact@v4
        with:
          name: brokerscope-${{ runner.arch }}
          path: release/
