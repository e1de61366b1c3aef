# Exits when all conditions in its arguments hold. It only reads, and a failed read counts as "not yet".
set -f
get() { kubectl get "$1" "$3" -n "$2" --ignore-not-found -o go-template="$4"; }

# Namespace and name of the marker of an Application that must be empty.
emptied() { [ "`get podtemplates "$1" "$2" '{{index .metadata.annotations "aicr.dev/digest"}}'`" = removed ]; }

# CRD, and NAMESPACE/NAME of a resource that must be gone.
gone() {
  found=`kubectl get crd "$1" --ignore-not-found -o name` || return 1
  [ -z "$found" ] || { found=`get "$1" "${2%/*}" "${2#*/}" here` && [ -z "$found" ]; }
}

# Prints the token of the next page, and a line for each resource on this page that counts.
# `kubectl get` would keep all pages in memory. The wrapper makes kubectl treat a page as one object.
page() {
  line='{{or .metadata.namespace ""}}/{{.metadata.name}}{{range .metadata.ownerReferences}} {{.kind}}{{end}}'
  { echo '{"apiVersion": "v1", "kind": "Page", "metadata": {"name": "page"}, "page":'; kubectl get --raw "$1"; echo '}'; } |
    kubectl label --local -f - a=b -o go-template="{{or .page.metadata.continue \"-\"}}{{range .page.items}}{{if $counts}}{{println}}$line{{end}}{{end}}"
}

# CRD, and which of its resources count: `all`, or the `finalized` ones that have a finalizer.
unused() {
  counts=true; [ "$2" = all ] || counts=.metadata.finalizers
  if [ -n "$blocker" ]; then
    found=`get "$1" "${blocker%/*}" "${blocker#*/}" "{{if $counts}}here{{end}}"` && [ -n "$found" ] && return 1
  fi
  blocker= next=
  served='{{range .spec.versions}}{{if and .served .storage}}{{.name}} {{end}}{{end}}{{range .spec.versions}}{{if .served}}{{.name}} {{end}}{{end}}'
  versions=`kubectl get crd "$1" --ignore-not-found -o go-template="$served"` || return 1
  [ -n "$versions" ] || return 0
  until [ "$next" = - ]; do
    lines=`page "/apis/${1#*.}/${versions%% *}/${1%%.*}?limit=100&continue=$next"` || return 1
    next=`echo "$lines" | { read -r first; echo "$first"; }`
    left=`echo "$lines" | { read -r first; while read -r name owners; do
      case ",$OURS," in *",$1 $name,"*) continue ;; esac
      for owner in $owners; do case " $OWNERS " in *" $owner "*) continue 2 ;; esac; done
      echo "$1 $name"
    done; }`
    [ -n "$left" ] || continue
    printf 'The operator stays until these resources are gone:\n%s\n' "$left"
    set -- $left; blocker=$2
    return 1
  done
}

# After any wait, all conditions are checked again.
while [ "$waited" != no ]; do
  waited=no
  for condition; do
    $condition && continue
    echo "Waiting: $condition"; waited=yes
    until sleep 2; $condition; do :; done
  done
done
