# Set the repository variable AICR_GIT_URL to where aicr's source can be cloned.
name: aicr
on:
  pull_request:
  push:
    branches: [THE_BRANCH]
concurrency:
  group: aicr-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
permissions: {}
defaults:
  run:
    shell: bash
    working-directory: THE_FOLDER
env:
  AICR_VERSION: THE_VERSION
  AICR_GIT_URL: ${{ vars.AICR_GIT_URL }}
jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          # The merge commit, and the base that is its first parent.
          fetch-depth: 2
          persist-credentials: false
      - &cache
        uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/bin/aicr
            ~/.cache/aicr
          key: aicr-${{ env.AICR_VERSION }}-${{ hashFiles('**/aicr.lock') }}
          restore-keys: aicr-${{ env.AICR_VERSION }}-
      - &install
        id: install
        run: |
          command -v aicr || cargo install --locked --git "${AICR_GIT_URL:?set the repository variable}" --tag "v$AICR_VERSION" aicr
          echo "helm=$(sed -n 's/^helm: "\(.*\)"/v\1.0/p' aicr.lock)" >> "$GITHUB_OUTPUT"
      - &helm
        if: steps.install.outputs.helm != ''
        uses: azure/setup-helm@v4
        with:
          version: ${{ steps.install.outputs.helm }}
      - name: Look for hazards
        run: aicr diff --base HEAD^1 --format markdown | tee "$RUNNER_TEMP/review.md" >> "$GITHUB_STEP_SUMMARY"
      - name: Post the review, or update it
        if: ${{ !cancelled() && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          [ -s "$RUNNER_TEMP/review.md" ] || printf '<!-- aicr diff -->\nThe recipes do not compile; see the log.\n' > "$RUNNER_TEMP/review.md"
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- aicr diff -->"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$RUNNER_TEMP/review.md"
          else
            gh api --silent "$issues/$NUMBER/comments" --field "body=@$RUNNER_TEMP/review.md"
          fi
      - name: Check that the output is current
        if: ${{ !cancelled() }}
        run: aicr compile --check
  publish:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - *cache
      - *install
      - *helm
      - name: Publish what the merge has left stale
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          aicr compile --commit --push
