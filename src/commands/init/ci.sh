#!/bin/sh
# The steps of the workflow that `aicr init --ci` wrote. AICR_TOOLS is a folder that CI keeps between runs.
set -eu
cd "$(dirname "$0")/.."
sources=THE_BRANCH
# The release of aicr to use. Change it in the commit that upgrades aicr.
version=THE_VERSION
repository=${AICR_GIT_URL:-THE_REPOSITORY}
PATH="${AICR_TOOLS:?}/bin:$PATH"
export AICR_CACHE_DIR="$AICR_TOOLS/cache"

# Builds aicr only if AICR_GIT_REV is set. Otherwise downloads the release above, and verifies it.
install_aicr() {
  unknown="set AICR_GIT_URL to the URL of aicr's repository"
  if [ -n "${AICR_GIT_REV:-}" ]; then
    [ -x "$AICR_TOOLS/bin/aicr" ] ||
      cargo install --locked --root "$AICR_TOOLS" --git "${repository:?$unknown}" --rev "$AICR_GIT_REV" aicr
    return
  fi
  [ "$(aicr --version 2> /dev/null)" != "aicr $version" ] || return 0
  case $(uname -m) in aarch64 | arm64) name=aicr-aarch64 ;; *) name=aicr-x86_64 ;; esac
  name=$name-unknown-linux-musl
  repository=${repository%.git}
  url=${repository:?$unknown}/releases/download/v$version/$name.tar.gz
  curl -fsSL -o "$downloads/aicr.tar.gz" "$url"
  checksum=${AICR_SHA256:-$(curl -fsSL "$url.sha256")}
  echo "${checksum%% *}  $downloads/aicr.tar.gz" | sha256sum -c -
  # GitHub Actions can also prove that the repository's own workflow built the archive.
  case $repository in "${GITHUB_SERVER_URL:-none}"/*)
    gh attestation verify "$downloads/aicr.tar.gz" --repo "${repository#"$GITHUB_SERVER_URL"/}" ;;
  esac
  tar -xzf "$downloads/aicr.tar.gz" -C "$AICR_TOOLS/bin" --strip-components=1 "$name/aicr"
}

# The newest patch of the minor version in the lock, or with no such line, the newest Helm.
install_helm() {
  branch=$(aicr setting branch)
  minor=$({ cat aicr.lock || git show "origin/$branch:./aicr.lock"; } 2> /dev/null | sed -n 's/^helm: "\(.*\)".*/\1./p')
  case $(helm version --template '{{.Version}}' 2> /dev/null) in "v$minor"*) return ;; esac
  tag=$(git ls-remote --tags --refs --sort=-v:refname https://github.com/helm/helm "v$minor*" | sed 's|.*/||' | grep -v -e - | sed -n 1p)
  case $(uname -m) in aarch64 | arm64) platform=linux-arm64 ;; *) platform=linux-amd64 ;; esac
  archive="helm-${tag:?no such Helm was found}-$platform.tar.gz"
  cd "$downloads"
  curl -fsSLO "https://get.helm.sh/$archive"
  curl -fsSL "https://get.helm.sh/$archive.sha256sum" | sha256sum -c -
  tar -xzf "$archive" -C "$AICR_TOOLS/bin" --strip-components=1 "$platform/helm"
}

# Writes the comment to the file $2. Fails on an open hazard, and on stale output beside the sources.
review() {
  status=0
  aicr diff --base "$1" --format markdown > "$2" || status=$?
  [ -s "$2" ] || printf '<!-- aicr diff -->\nThe recipes do not compile; see the log.\n' > "$2"
  [ "$status" = 0 ] || exit "$status"
  [ "$(aicr setting branch)" != "$sources" ] || aicr compile --check --base "$1" || status=$?
  [ "$status" != 1 ] || printf '\n**The generated files are stale.** Run aicr compile, and commit the result.\n' >> "$2"
  exit "$status"
}

# Output on a branch of its own is pushed there. Output beside the sources came with the merge, and is stale only
# if two merges affect each other. It then goes to the branch aicr/refresh, with any options for `git push`.
publish() {
  branch=$(aicr setting branch)
  [ "$branch" = "$sources" ] || exec aicr compile --push --branch "$branch"
  merged=$(git rev-parse HEAD)
  aicr compile --commit
  [ "$(git rev-parse HEAD)" = "$merged" ] || git push --force "$@" origin HEAD:refs/heads/aicr/refresh
}

step=$1
shift
case $step in
  install) mkdir -p "$AICR_TOOLS/bin"; downloads=$(mktemp -d); install_aicr; install_helm ;;
  review) review "$@" ;;
  publish) publish "$@" ;;
  *) echo "usage: ci.sh install | review BASE FILE | publish [OPTION...]" >&2; exit 2 ;;
esac
