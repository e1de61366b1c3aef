# This downloads the release of aicr that .aicr/ci.sh names. If that script names no repository, set the repository
# variable AICR_GIT_URL to the URL of aicr's repository. To build aicr from source, set AICR_GIT_REV to a commit or tag.
# If the output has a branch of its own, let only a deploy key push to that, and keep the key as the secret
# AICR_DEPLOY_KEY of the environment `aicr`, limited to the branch below. No pull request can then deploy.
# If it is beside the sources, let Actions create pull requests, under Settings > Actions > General.
name: aicr
on:
  pull_request:
  merge_group:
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
  AICR_GIT_URL: ${{ vars.AICR_GIT_URL }}
  AICR_GIT_REV: ${{ vars.AICR_GIT_REV }}
  AICR_SHA256: ${{ vars.AICR_SHA256 }}
jobs:
  review:
    if: github.event_name != 'push'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
      - &cache
        uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/aicr
          # A cache is never saved again under the same key, so each commit has its own key.
          key: aicr-${{ env.AICR_GIT_REV }}-${{ github.sha }}
          restore-keys: aicr-${{ env.AICR_GIT_REV }}-
      - &install
        name: Install aicr and Helm
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          echo "AICR_TOOLS=$RUNNER_TEMP/aicr" >> "$GITHUB_ENV"
          AICR_TOOLS="$RUNNER_TEMP/aicr" sh .aicr/ci.sh install
      - name: Look for hazards and stale output
        # A pull request is checked out as its merge, whose first parent is the base. A merge queue names its base.
        env:
          QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
        run: sh .aicr/ci.sh review "${QUEUE_BASE:-HEAD^1}" "$RUNNER_TEMP/review.md"
      - name: Post the review, or update it
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
          IS_FORK: ${{ github.event.pull_request.head.repo.fork }}
        run: |
          cat "$RUNNER_TEMP/review.md" >> "$GITHUB_STEP_SUMMARY"
          [ "$IS_FORK" != true ] && [ -n "$NUMBER" ] || exit 0
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- aicr diff -->"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$RUNNER_TEMP/review.md"
          else
            gh api --silent "$issues/$NUMBER/comments" --field "body=@$RUNNER_TEMP/review.md"
          fi
  publish:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: aicr
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
          ssh-key: ${{ secrets.AICR_DEPLOY_KEY }}
      - *cache
      - *install
      - name: Publish the output
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          sh .aicr/ci.sh publish
          if [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ] && [ -z "$(gh pr list --head aicr/refresh --json number --jq '.[].number')" ]; then
            gh pr create --head aicr/refresh --base "$GITHUB_REF_NAME" --title 'Refresh the output' \
              --body 'A merge has left the output stale. If no checks run here, close and reopen this.'
          fi
