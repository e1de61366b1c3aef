# Set two CI/CD variables:
#   AICR_COMMENT_TOKEN  Masked. A project access token with the role Reporter and the scope api: it cannot push.
#   AICR_PUSH_TOKEN     Masked and protected, with the environment scope `aicr`, so that no merge request has it.
#                       A project access token with the scope write_repository.
# This downloads the release of aicr that .aicr/ci.sh names. If that script names no repository, set AICR_GIT_URL to
# the URL of aicr's repository. To build aicr from source, set AICR_GIT_REV to a commit or tag, and use the image rust:1.95.
# If the output has a branch of its own, protect that, and let only the push token's user push to it.
.aicr:
  image: buildpack-deps:bookworm-scm
  variables:
    AICR_FOLDER: THE_FOLDER
    AICR_BRANCH: THE_BRANCH
    AICR_TOOLS: $CI_PROJECT_DIR/.aicr-tools
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: recursive
  cache:
    key: aicr-$AICR_GIT_REV
    paths: [.aicr-tools]
  before_script:
    - cd "$AICR_FOLDER"
    - sh .aicr/ci.sh install

aicr-review:
  extends: .aicr
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - command -v jq || { apt-get update -qq && apt-get install -y -qq jq; }
    - comment=$(mktemp); status=0
    # What counts is the merge: the branch alone lacks what others have merged since, which would read as undone.
    - git fetch origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"; base=$(git rev-parse FETCH_HEAD)
    - git -c user.name=aicr -c "user.email=aicr@$CI_SERVER_HOST" merge --no-edit "$base"
    - git submodule update --init --recursive
    - sh .aicr/ci.sh review "$base" "$comment" || status=$?
    - |
      notes="$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      api() { curl -fsS --header "PRIVATE-TOKEN: $AICR_COMMENT_TOKEN" "$@"; }
      me=$(api "$CI_API_V4_URL/user" | jq .id); page=0; id=
      while [ -z "$id" ]; do
        page=$((page + 1)); listed=$(api "$notes?per_page=100&sort=asc&page=$page")
        id=$(printf %s "$listed" | jq --argjson me "$me" 'first(.[] | select(.author.id == $me and (.body | startswith("<!-- aicr diff -->"))) | .id)')
        [ "$(printf %s "$listed" | jq length)" = 100 ] || break
      done
      api --request "$([ -n "$id" ] && echo PUT || echo POST)" --data-urlencode "body@$comment" "$notes${id:+/$id}" > /dev/null
    - exit "$status"

aicr-publish:
  extends: .aicr
  resource_group: aicr-publish
  environment: aicr
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $AICR_BRANCH
  script:
    - git config user.name aicr
    - git config user.email "aicr@$CI_SERVER_HOST"
    # In the environment, so that the token is not left in a clone that the runner uses again.
    - export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.pushurl
    - export GIT_CONFIG_VALUE_0="$CI_SERVER_PROTOCOL://oauth2:$AICR_PUSH_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
    - sh .aicr/ci.sh publish -o merge_request.create -o "merge_request.target=$AICR_BRANCH" -o merge_request.remove_source_branch
