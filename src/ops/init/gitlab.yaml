# Set two CI/CD variables: AICR_GIT_URL, where aicr's source can be cloned, and AICR_TOKEN,
# a masked project access token with the scopes api and write_repository.
.aicr:
  image: rust:1.95
  variables:
    AICR_VERSION: THE_VERSION
    AICR_FOLDER: THE_FOLDER
    AICR_BRANCH: THE_BRANCH
    AICR_CACHE_DIR: $CI_PROJECT_DIR/.aicr-tools/cache
  cache:
    key: aicr-$AICR_VERSION
    paths: [.aicr-tools]
  before_script:
    - export PATH="$CI_PROJECT_DIR/.aicr-tools/bin:$PATH"
    - command -v aicr || cargo install --locked --root .aicr-tools --git "$AICR_GIT_URL" --tag "v$AICR_VERSION" aicr
    - cd "$AICR_FOLDER"
    - |
      helm=$(sed -n 's/^helm: "\(.*\)"/v\1.0/p' aicr.lock)
      [ -z "$helm" ] || curl -fsSL "https://get.helm.sh/helm-$helm-linux-amd64.tar.gz" | tar -xz -C /usr/local/bin --strip-components=1 linux-amd64/helm

aicr-review:
  extends: .aicr
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - apt-get update -qq && apt-get install -y -qq jq
    - git fetch --depth=1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - status=0; aicr diff --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --format markdown > /tmp/review.md || status=$?
    - |
      [ -s /tmp/review.md ] || printf '<!-- aicr diff -->\nThe recipes do not compile; see the log.\n' > /tmp/review.md
      notes="$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      api() { curl -fsS --header "PRIVATE-TOKEN: $AICR_TOKEN" "$@"; }
      id=$(api "$notes?per_page=100&sort=asc" | jq 'first(.[] | select(.body | startswith("<!-- aicr diff -->")) | .id)')
      api --request "$([ -n "$id" ] && echo PUT || echo POST)" --data-urlencode body@/tmp/review.md "$notes${id:+/$id}" > /dev/null
    - aicr compile --check
    - exit "$status"

aicr-publish:
  extends: .aicr
  resource_group: aicr-publish
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $AICR_BRANCH
  script:
    - git config user.name aicr
    - git config user.email "aicr@$CI_SERVER_HOST"
    - git remote set-url origin "$CI_SERVER_PROTOCOL://oauth2:$AICR_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
    - aicr compile --commit --push
